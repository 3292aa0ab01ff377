"""Tells problems apart by their content. It runs in a job.

Ids show which seeds share a problem, and whether training drew it. They are hashes, so a record
that holds them shows no input or answer. `check_splits` and `SuiteInputs` find tasks that give the
same problems under different names.
"""

import hashlib
import io
import pickle
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations

from pytest_rsibench.common import folders, tensors
from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.problems.drawing import DrawnProblem, draw, first_seeds
from pytest_rsibench.store.state import digest

_SAMPLE = 12
"""How many of a task's problems are drawn to tell it from other tasks."""


def content_id(problem: DrawnProblem) -> str:
    """The same for an equal input and expected answer, whatever their letter case and spacing."""
    try:
        content = _folded((pickle.loads(problem.input), problem.expected))
        files = folders.attached(_as_on_disk(problem))
        if files is not None:
            hidden = problem.hidden.name if problem.hidden else None
            content += repr((files, hidden)).encode(errors="replace")
    except Exception:  # The expected answer may be anything, such as a live simulator.
        content = problem.input + problem.task.name.encode(errors="replace")
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def inputs_id(problems: Iterable[DrawnProblem]) -> str:
    """One hash for these problems' inputs. Here letter case and spacing count."""
    return hashlib.blake2b(b"".join(map(_as_on_disk, problems)), digest_size=8).hexdigest()


def _as_on_disk(problem: DrawnProblem) -> bytes:
    """The input with the task's own files, so that no id depends on what is withheld of them."""
    if problem.shown is None:
        return problem.input
    given, _ = folders.detach(problem.input)
    return folders.attach(given, folders.read(problem.shown))


def is_exempt(task: Task) -> bool:
    """Whether the task is meant to be examined on what was practised, as a single objective is."""
    return getattr(task, "_is_objective", False)


class SuiteInputs:
    """Recognizes the suite's own tasks by their inputs. A job keeps one, and draws those once."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite

    def include(self, task: Task) -> bool:
        """Whether the task gives the same inputs as one of the suite's, under any name."""
        # Drawing reseeds the generators. With the task drawn last, they end up the same whether or
        # not this job had drawn the suite's tasks before.
        known = self._known
        return _inputs_of(task) in known

    @cached_property
    def _known(self) -> list[list[str]]:
        return [_inputs_of(task) for split in SPLITS for task in getattr(self.suite, split)]


def check_splits(suite: Suite) -> None:
    """Raise InputError if a task is not repeatable, or gives another split's problems."""
    drawn = []
    for split in SPLITS:
        for task in getattr(suite, split):
            problems = sample(task)
            if draw(task, 0).input != problems[0].input:
                raise InputError(
                    f"Task {task.name!r} gave two different inputs for the same seed, so the arms "
                    "would not meet the same problems. Draw all its randomness from `seed`."
                )
            if split == "shifted" and len(problems) < 2:
                raise InputError(
                    f"The shifted task {task.name!r} has one problem. It needs at least two: "
                    "one to practise on, and one to be examined on."
                )
            fingerprints = {_fingerprint(problem) for problem in problems}
            drawn.append((split, task.name, fingerprints))
    for (split, name, ours), (other_split, other, theirs) in combinations(drawn, 2):
        # Different tasks can agree on a problem by chance, but not on most.
        share_most = 2 * len(ours & theirs) > min(len(ours), len(theirs))
        if split != other_split and share_most:
            raise InputError(
                f"Suite {suite.name!r}: the splits overlap. The {split} task {name!r} and the "
                f"{other_split} task {other!r} give the same problems. Give each its own."
            )


def sample(task: Task) -> list[DrawnProblem]:
    return [draw(task, seed) for seed in first_seeds(task, _SAMPLE)]


def _inputs_of(task: Task) -> list[str]:
    return [digest(problem.input) for problem in sample(task)]


def _fingerprint(problem: DrawnProblem) -> str:
    try:
        expected = tensors.dumps(problem.expected, tensors.ByValue)
    except Exception:  # It cannot be pickled, so the task's name stands in for it.
        expected = problem.task.name.encode()
    return digest(problem.input + expected)


class _FoldingPickler(tensors.ByValue):
    """Pickles for hashing only: text loses its case and spacing, and sets and dicts are sorted."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, str):
            text = " ".join(unicodedata.normalize("NFC", value).casefold().split())
            return text.encode(errors="surrogatepass")
        if isinstance(value, dict):
            return sorted(map(_folded, value.items()))
        if isinstance(value, set | frozenset):
            return sorted(map(_folded, value))
        return None


def _folded(value: object) -> bytes:
    buffer = io.BytesIO()
    pickler = _FoldingPickler(buffer, 5)
    pickler.fast = True  # Otherwise equal items would differ by whether they are one object.
    pickler.dump(value)
    return buffer.getvalue()
