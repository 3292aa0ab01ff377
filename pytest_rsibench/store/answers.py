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

LARGEST = 256 * 2**10
"""Bytes. Of a larger answer only the size is kept."""
_INLINE = 1024
"""Bytes. A larger answer gets a file of its own, since a log is read many times."""

LONGEST = 20_000
"""Characters of one input, expected answer or answer."""
_LARGEST_ARRAY = 100
"""Items. Of a larger array only the type and shape are shown."""
_LARGEST_INTEGER = 10**600
"""Python can be set to refuse to write an integer of more than 640 digits."""
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
"""The part of a default repr() that differs from run to run."""


class Readable:
    """Converts a value to its readable form, with secrets hidden.

    With `longest=None`, it summarises only what is binary. Of a longer text it keeps the start and
    the end, or with `keeps_end=False` only the start.
    """

    def __init__(self, longest: int | None = LONGEST, *, keeps_end: bool = True) -> None:
        self._keeps_end = keeps_end
        self._longest = longest
        self._secrets = known_secrets()

    def __call__(self, value: object) -> Any:
        try:
            plain = self._convert(value)
        except Exception:  # It holds itself, or its repr() fails.
            return f"<{type(value).__name__}>"
        text = as_text(plain)
        if self._longest is None or len(text) <= self._longest:
            return plain
        if not self._keeps_end:
            return f"{text[: self._longest]} <{len(text) - self._longest:,} more characters>"
        # A reply states its answer at its end, so the middle is what is left out.
        half = self._longest // 2
        end = text[len(text) - half :]
        return f"{text[:half]} <{len(text) - 2 * half:,} more characters> {end}"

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
        is_array = hasattr(value, "tolist") and hasattr(value, "shape")
        if not is_array:
            return self._convert(_ADDRESS.sub("", repr(value)))
        if self._longest is not None and math.prod(value.shape) > _LARGEST_ARRAY:
            return f"<{value.dtype} array of shape {tuple(value.shape)}>"
        return self._convert(value.tolist())

    def _entry(self, key: object, item: object) -> tuple[str, Any]:
        name = self._convert(key if isinstance(key, str) else repr(key))
        if isinstance(item, str) and is_secret_name(name):
            return name, HIDDEN
        return name, self._convert(item)


def as_text(plain: object) -> str:
    """Text as it is, and anything else as JSON."""
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def keep_answer(store: Store, packed: bytes, *, stands_alone: bool) -> Answer:
    """The form in which an exam's log holds this answer. A long one is put in the store."""
    size = len(packed)
    if size <= _INLINE:
        return Answer(size, stands_alone, packed)
    if size <= LARGEST:
        return Answer(size, stands_alone, blob=store.put(packed))
    return Answer(size, stands_alone, blob="")


def packed_answer(store: Store, answer: Answer) -> bytes | None:
    """The stored answer in its packed form, or None if it was too large to keep."""
    if answer.blob:
        return store.get(answer.blob)
    return answer.data or None


def readable_answer(store: Store, attempt: Attempt, readable: Readable) -> Any:
    """An attempt's answer in readable form, or None if it gave none or its run kept none."""
    if attempt.answer is None:
        return None
    packed = packed_answer(store, attempt.answer)
    if packed is None:
        return f"<{attempt.answer.size:,} bytes, too large to keep>"
    try:
        return readable(plain_data.unpack(packed))
    except plain_data.NotPlain:
        return f"<{len(packed):,} bytes that are not plain data>"
