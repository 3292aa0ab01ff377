"""Finds many strings of bytes in a text, in time that grows only with the text's length.

`leaks` calls it in a job. It is the Rabin-Karp search, with NumPy doing the hashing. Each string is
known by one window of its bytes, its anchor. The text is hashed at every position, and a string is
compared only where its anchor's hash turns up. Problems often share a template, so the anchor is
the window that the fewest other strings have.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

_WIDEST = 32
"""Bytes of an anchor. A width is a power of two, so its hashes follow from narrower ones."""
_MULTIPLIER = 0x9E3779B1
_TABLE_BITS = 22
_BLOCK = 2**17
"""Bytes of the text that are hashed at once. Their hashes fit in the processor's cache."""


class Substrings:
    """Is made once for some strings, none of them empty, and then searches any number of texts."""

    def __init__(self, strings: Collection[bytes]) -> None:
        by_width = defaultdict(list)
        for string in strings:
            width = min(2 ** (len(string).bit_length() - 1), _WIDEST)
            by_width[width].append(string)
        self._groups = [_Anchored(some, width) for width, some in by_width.items()]

    def find(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """Where each occurrence starts, and its string. They are in no order, and may repeat."""
        for group in self._groups:
            yield from group.find(text)


class _Anchored:
    """The strings whose anchors have one width."""

    def __init__(self, strings: list[bytes], width: int) -> None:
        self._strings, self._width = set(strings), width
        self._extents: dict[int, set[tuple[int, int]]] = {}
        """By an anchor's hash: how far into a string the anchor lies, and that string's length."""
        self._is_anchor = np.zeros(2**_TABLE_BITS, bool)

        hashes = _hashes(b"".join(strings), width)
        slots = _slots(hashes)
        counts = np.bincount(slots)
        start = 0
        for string in strings:
            offset = int(counts[slots[start : start + len(string) - width + 1]].argmin())
            self._extents.setdefault(int(hashes[start + offset]), set()).add((offset, len(string)))
            self._is_anchor[slots[start + offset]] = True
            start += len(string)

    def find(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        for block in range(0, len(text) - self._width + 1, _BLOCK):
            hashes = _hashes(text[block : block + _BLOCK + self._width - 1], self._width)
            hits = np.flatnonzero(self._is_anchor.take(_slots(hashes)))
            for hit, value in zip(hits.tolist(), hashes[hits].tolist(), strict=True):
                for offset, length in self._extents.get(value, ()):
                    start = block + hit - offset
                    candidate = text[start : start + length]
                    if start >= 0 and candidate in self._strings:
                        yield start, candidate


def _hashes(data: bytes, width: int) -> NDArray[np.uint32]:
    """The polynomial hash of each window of this width, modulo 2**32."""
    hashes = np.frombuffer(data, np.uint8).astype(np.uint32) * np.uint32(_MULTIPLIER)
    span = 1
    while span < width:
        hashes = hashes[:-span] * np.uint32(pow(_MULTIPLIER, span, 2**32)) + hashes[span:]
        span *= 2
    return hashes


def _slots(hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return hashes >> np.uint32(32 - _TABLE_BITS)
