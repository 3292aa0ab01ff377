"""Detects tasks that give the same problems under different names.

It runs in a job: the suite's probe checks the splits, and the curriculum checks proposed goals.
"""

from functools import cached_property
from itertools import combinations

from pytest_rsibench.contract import Suite, Task, tensors
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.problems.drawing import DrawnProblem, draw, first_seeds
from pytest_rsibench.store.state import digest

_SAMPLE = 12


def sample(task: Task) -> list[DrawnProblem]:
    return [draw(task, seed) for seed in first_seeds(task, _SAMPLE)]


class SuiteInputs:
    """Recognizes the suite's own tasks by their inputs. A job keeps one, and draws those once."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite

    def include(self, task: Task) -> bool:
        # Drawing reseeds the generators. With the task drawn last, they end up the same whether or
        # not this job had drawn the suite's tasks before.
        known = self._known
        return _inputs_of(task) in known

    @cached_property
    def _known(self) -> list[list[str]]:
        return [_inputs_of(task) for split in SPLITS for task in getattr(self.suite, split)]


def check_splits(suite: Suite) -> None:
    """Raise InputError if a task is not repeatable, or gives another split's problems."""
    prints = []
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
            prints.append((split, task.name, {_fingerprint(problem) for problem in problems}))
    for (split, name, ours), (other_split, other, theirs) in combinations(prints, 2):
        # Different tasks can agree on a problem by chance, but not on most.
        if split != other_split and 2 * len(ours & theirs) > min(len(ours), len(theirs)):
            raise InputError(
                f"Suite {suite.name!r}: the splits overlap. The {split} task {name!r} and the "
                f"{other_split} task {other!r} give the same problems. Give each its own."
            )


def _inputs_of(task: Task) -> list[str]:
    return [digest(problem.input) for problem in sample(task)]


def _fingerprint(problem: DrawnProblem) -> str:
    try:
        expected = tensors.dumps(problem.expected, tensors.ByValue)
    except Exception:
        expected = problem.task.name.encode()
    return digest(problem.input + expected)
