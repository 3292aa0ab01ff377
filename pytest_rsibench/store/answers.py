"""Keeps an exam's answers in the store, and reads them back in a form that people can read.

Jobs keep them. `show`, `export`, `rescore` and the audits read them. The readable form has only
JSON's types, with a summary in place of what is large or binary. Inputs are kept in that form.
"""

import json
import math
import re
from collections import deque
from collections.abc import Mapping, Set
from typing import Any

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.secrets import HIDDEN, is_secret_name, known_secrets, without_secrets
from pytest_rsibench.store.entries import Answer, Attempt
from pytest_rsibench.store.store import Store

LONGEST = 20_000
"""Characters of one input, expected answer or answer."""
_LARGEST_ARRAY = 100
_LARGEST_INTEGER = 10**600
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Readable:
    """Call it with a value. With `longest=None`, it summarises only what is binary."""

    def __init__(self, longest: int | None = LONGEST) -> None:
        self._longest, self._secrets = longest, known_secrets()

    def __call__(self, value: object) -> Any:
        try:
            plain = self._convert(value)
        except Exception:  # It holds itself, or its repr() fails.
            return f"<{type(value).__name__}>"
        text = as_text(plain)
        if self._longest is None or len(text) <= self._longest:
            return plain
        return f"{text[: self._longest]} <{len(text) - self._longest:,} more characters>"

    def _convert(self, value: Any) -> Any:
        match value:
            case str():
                return printable(without_secrets(str(value), self._secrets))
            case None | bool():
                return value
            case int():
                return int(value) if abs(value) < _LARGEST_INTEGER else "<a huge integer>"
            case float():
                return float(value) if math.isfinite(value) else repr(float(value))
            case bytes() | bytearray():
                return f"<{len(value):,} bytes>"
            case Mapping():
                return dict(self._entry(key, item) for key, item in value.items())
            case Set():
                return sorted(map(self._convert, value), key=as_text)
            case list() | tuple() | deque():
                return list(map(self._convert, value))
        if not hasattr(value, "tolist") or not hasattr(value, "shape"):
            return self._convert(_ADDRESS.sub("", repr(value)))
        if self._longest is not None and math.prod(value.shape) > _LARGEST_ARRAY:
            return f"<{value.dtype} array of shape {tuple(value.shape)}>"
        return self._convert(value.tolist())

    def _entry(self, key: object, item: object) -> tuple[str, Any]:
        name = self._convert(key if isinstance(key, str) else repr(key))
        is_secret = isinstance(item, str) and is_secret_name(name)
        return name, HIDDEN if is_secret else self._convert(item)


def as_text(plain: object) -> str:
    """Text as it is, and anything else as JSON."""
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


LARGEST = 256 * 2**10
"""Bytes. Of a larger answer only the size is kept."""
_INLINE = 1024
"""Bytes. A larger answer gets a file of its own, since a log is read many times."""


def keep_answer(store: Store, packed: bytes, *, stands_alone: bool) -> Answer:
    size = len(packed)
    if size <= _INLINE:
        return Answer(size, stands_alone, packed)
    return Answer(size, stands_alone, blob=store.put(packed) if size <= LARGEST else "")


def packed_answer(store: Store, answer: Answer) -> bytes | None:
    """The stored answer in its packed form, or None if it was too large to keep."""
    return store.get(answer.blob) if answer.blob else answer.data or None


def readable_answer(store: Store, attempt: Attempt, readable: Readable) -> Any:
    """None if there was no answer, or the run's version kept none."""
    if attempt.answer is None:
        return None
    if (packed := packed_answer(store, attempt.answer)) is None:
        return f"<{attempt.answer.size:,} bytes, too large to keep>"
    try:
        return readable(plain_data.unpack(packed))
    except plain_data.NotPlain:
        return f"<{len(packed):,} bytes that are not plain data>"
