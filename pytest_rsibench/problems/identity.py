"""Identifying a problem by its content, to see which seeds share it and whether training drew it.

It runs in a job. The ids are hashes, so a record that holds them shows no input or answer.
"""

import hashlib
import io
import pickle
import unicodedata
from collections.abc import Iterable

from pytest_rsibench.contract import Task, folders
from pytest_rsibench.contract.tensors import ByValue
from pytest_rsibench.problems.drawing import DrawnProblem


def content_id(problem: DrawnProblem) -> str:
    """The same for an equal input and expected answer, whatever their letter case and spacing."""
    try:
        content = _folded((pickle.loads(problem.input), problem.expected))
        if (files := folders.attached(problem.input)) is not None:
            content += repr((files, problem.hidden and problem.hidden.name)).encode(
                errors="replace"
            )
    except Exception:  # The expected answer may be anything, such as a live simulator.
        content = problem.input + problem.task.name.encode(errors="replace")
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def inputs_id(problems: Iterable[DrawnProblem]) -> str:
    """One hash for these problems' inputs. Here letter case and spacing count."""
    return hashlib.blake2b(b"".join(p.input for p in problems), digest_size=8).hexdigest()


def is_exempt(task: Task) -> bool:
    """Whether the task is meant to be examined on what was practised, as a single objective is."""
    return getattr(task, "_is_objective", False)


class _Folder(ByValue):
    """Writes what is only fit for hashing: folded text, and sets and dicts in a fixed order."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, str):
            text = " ".join(unicodedata.normalize("NFC", value).casefold().split())
            return text.encode(errors="surrogatepass")
        if isinstance(value, dict | set | frozenset):
            return sorted(map(_folded, value.items() if isinstance(value, dict) else value))
        return None


def _folded(value: object) -> bytes:
    buffer = io.BytesIO()
    pickler = _Folder(buffer, 5)
    pickler.fast = True  # Otherwise equal items would differ by whether they are one object.
    pickler.dump(value)
    return buffer.getvalue()
