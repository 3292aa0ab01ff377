"""Keeps an exam's answers in the store, and reads them back.

Jobs keep them. `show`, `export`, `rescore` and the audit `all-zero` read them.
"""

from typing import Any

from pytest_rsibench.contract import plain_data
from pytest_rsibench.store.entries import Answer, Attempt
from pytest_rsibench.store.readable import Readable
from pytest_rsibench.store.store import Store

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
