"""The `Task` protocol, and `Suite`, which divides tasks into train, held-out and shifted.

Users build a suite in their own code. A job loads it, and it never reaches the system's process.
"""

import inspect
import math
import os
from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from pytest_rsibench.contract.data_facts import DataFacts as DataFacts
from pytest_rsibench.contract.errors import InputError, check_unicode, show
from pytest_rsibench.option_table import MOST

SPLITS = ("train", "heldout", "shifted")


class Task(Protocol):
    """A family of problems.

    Optional attributes:

    - `worst` and `best` (0 and 1) map the result of `evaluate` onto 0 to 1.
    - `query(x, expected)` is an oracle, and `queries` the most calls to it per problem.
    - `distinct_problems` says that there are only so many. `generate` is then given an index
      below it, and no exam draws one twice.
    """

    @property
    def name(self) -> str:
        """The task's identity."""

    def generate(self, seed: int, /) -> tuple[Any, Any]:
        """Return (input, expected), the same for the same seed."""

    def evaluate(self, answer: Any, expected: Any, /) -> float:
        """Judge an answer. Raise ValueError or TypeError if it has the wrong shape.

        It may be async. If it has a further parameter `input`, that gets the problem's input.
        """


class NearCopies(NamedTuple):
    """What a suite from a table keeps if it has grouped near copies. It is not public."""

    leaked: dict[str, frozenset[int]]
    """For each examined task, the indices of the rows that have a near copy in training."""
    apart: "Suite"
    """The suite without those groups, for a run that must keep an earlier run's split."""


@dataclass(frozen=True)
class Suite:
    """The tasks to train on, the tasks to be examined on, and the size of a trial."""

    name: str
    train: Collection[Task]
    heldout: Collection[Task]
    _: KW_ONLY
    shifted: Collection[Task] = ()
    """The tasks that training switches to after its last cycle. The system is not told."""
    goal_task: Callable[[Any], Task] | None = None
    """Turns a goal into a task, or raises ValueError."""
    cycles: int = 10
    budget: int = 100
    """Units per cycle."""
    problems: int = 20
    """The number of problems of each task, in each cycle and in each exam."""
    reveal: bool = False
    """Whether `practice.expected` may be called."""
    files: Collection[str | os.PathLike[str]] = ()
    """Data files. They count towards the evaluator's hash, and the system may not open them."""
    _data: DataFacts | None = field(default=None, repr=False, compare=False)
    _folders: tuple[Path, ...] = field(default=(), repr=False, compare=False)
    _every_row: Callable[[], list[Any]] | None = field(default=None, repr=False, compare=False)
    """For a table that came with no split: gives held-out tasks that have all of its rows."""
    # A field would change the pickle of every suite, of which run folders hold a hash.
    _near_copies: ClassVar[NearCopies | None] = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A suite's name must be some text, not {show(self.name)}.")
        check_unicode(self.name, "The suite's name")
        for size in ("cycles", "budget", "problems"):
            _check_count(getattr(self, size), f"Suite {self.name!r}: {size}", most=MOST[size])
        if self.goal_task is not None and not callable(self.goal_task):
            raise InputError(f"Suite {self.name!r}: goal_task must be a function of a goal.")
        for split in SPLITS:
            object.__setattr__(self, split, self._checked(split))
        files = [self.files] if isinstance(self.files, str | os.PathLike) else self.files
        object.__setattr__(self, "files", tuple(Path(file).resolve() for file in files))
        self._check_names()

    def _checked(self, split: str) -> tuple[Task, ...]:
        given = getattr(self, split) or ()
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(
                f"Suite {self.name!r}: {split} must be a list of tasks, not {show(given)}."
            )
        tasks = tuple(given)
        if not tasks and split != "shifted":
            raise InputError(f"Suite {self.name!r} has no {split} task. Give it at least one.")
        for task in tasks:
            check_task(task)
        # A set's order differs between processes.
        return tuple(sorted(tasks, key=lambda task: task.name)) if isinstance(given, Set) else tasks

    def _check_names(self) -> None:
        homes: dict[str, tuple[str, Task]] = {}
        for split in SPLITS:
            for task in getattr(self, split):
                home, first = homes.get(task.name, ("", task))
                remedy = "Give each task a name of its own"
                if getattr(type(task), "name", None) == task.name:
                    remedy += ", as in task.name = ...: this one comes from its class"
                if home == split:
                    raise InputError(
                        f"Suite {self.name!r} has two {split} tasks named {task.name!r}. {remedy}."
                    )
                if home:
                    raise InputError(
                        f"Suite {self.name!r}: the splits overlap. Task {task.name!r} is in both "
                        f"{home} and {split}; keep it in one of them."
                        + (
                            ""
                            if first is task
                            else f" If they are two tasks, they share a name. {remedy}."
                        )
                    )
                homes[task.name] = split, task


def check_task(task: Any) -> None:
    """Raise InputError unless `task` has what a task needs."""
    name = getattr(task, "name", None)
    if not isinstance(name, str) or not name:
        raise InputError(f"The task {show(task)} has no name. Give it a `name` that is some text.")
    check_unicode(name, "The task's name")
    for method in ("generate", "evaluate"):
        if not callable(getattr(task, method, None)):
            raise InputError(
                f"Task {name!r} has no {method}() method. "
                "A task needs generate(seed) and evaluate(answer, expected)."
            )
    worst, best = scale_of(task)
    if not all(isinstance(end, Real) and math.isfinite(end) for end in (worst, best)):
        raise InputError(f"Task {name!r}: worst={worst!r} and best={best!r} must be finite.")
    if worst == best:
        raise InputError(
            f"Task {name!r}: worst and best are both {best!r}. For a loss, set best=0 and "
            "worst to the loss that deserves no credit."
        )
    if has_oracle(task):
        _check_count(getattr(task, "queries", None), f"Task {name!r} has an oracle, so queries", 0)
    if (count := getattr(task, "distinct_problems", None)) is not None:
        _check_count(count, f"Task {name!r}: distinct_problems")


def takes_input(scorer: Callable[..., Any]) -> bool:
    """Whether a scorer has a parameter `input`, besides the two for the answers."""
    try:
        parameters = list(inspect.signature(scorer).parameters.values())
    except (TypeError, ValueError):  # A built-in function may not say what it takes.
        return False
    return any(
        one.name == "input"
        and (one.kind == one.KEYWORD_ONLY or (place > 1 and one.kind == one.POSITIONAL_OR_KEYWORD))
        for place, one in enumerate(parameters)
    )


def has_oracle(task: Task) -> bool:
    return callable(getattr(task, "query", None))


def has_episodes(task: Task) -> bool:
    """Whether its problems are played with `reset` and `step`, as `from_gymnasium` makes them."""
    return hasattr(task, "_make_environment")


def has_harbor_trials(task: Task) -> bool:
    """Whether its problems are Harbor tasks, which the job has an agent try."""
    return hasattr(task, "_harbor_folder")


def is_interactive(task: Task) -> bool:
    return has_oracle(task) or has_episodes(task) or has_harbor_trials(task)


def scale_of(task: Task) -> tuple[float, float]:
    """The task's (worst, best)."""
    return getattr(task, "worst", 0.0), getattr(task, "best", 1.0)


def _check_count(value: object, what: str, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of {least} or more, not {show(value)}.")
    if int(value) > most:
        raise InputError(f"{what} must be at most {most:,}, not {show(value)}.")
