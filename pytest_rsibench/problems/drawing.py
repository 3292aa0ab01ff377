"""Draws problems from tasks, and scores answers to them.

It runs in a job, for training and exams, and decides whether an error in the scorer is the fault of
the answer or of the suite.
"""

import inspect
import math
import pickle
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from pytest_rsibench.common import folders, plain_data, tensors
from pytest_rsibench.common.failures import (
    BrokenSuite,
    NoScore,
    Unmeasurable,
    headline,
    printable,
    users_traceback,
)
from pytest_rsibench.common.outages import Outage, outage_behind
from pytest_rsibench.contract import Feedback, Task
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.contract.suite import scale_of, takes_input
from pytest_rsibench.plan.event_loop import awaited
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.store.entries import Fault
from pytest_rsibench.store.state import digest

SHAPE_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""The errors that a malformed answer can cause in a scorer."""
_SUITE_ERRORS = (ImportError, MemoryError, NameError, NotImplementedError, SystemExit, OSError)
"""The errors that no answer can be blamed for."""

_ROUNDING = 1e-6
_TRIES = 3
"""How often a scorer must fail on one answer for that to count. A judging model slips at times."""


class FailedInThread(Exception):
    """The scorer raised an error outside the main thread, where it should be tried again."""


@contextmanager
def suites_fault(what: str) -> Iterator[None]:
    """Report any error inside the block as a BrokenSuite."""
    try:
        yield
    except (Unmeasurable, Outage):
        raise
    except InputError as error:
        raise BrokenSuite(str(error)) from None
    except (Exception, SystemExit) as error:
        raise BrokenSuite(f"{what} failed.\n{users_traceback(error)}") from None


class Judgement(NamedTuple):
    score: float
    fault: Fault | None = None
    text: str = ""
    """The scorer's feedback in words."""
    reading: str | None = ""
    """The answer that the scorer read in the reply, which the exam keeps as `Attempt.reading`."""


@dataclass(frozen=True)
class DrawnProblem:
    """A problem with its task and expected answer, which the system may not see."""

    task: Task
    input: bytes
    expected: Any
    hidden: Path | None = None
    """A folder whose files are added to the system's own before they are scored."""
    group: str = ""
    shown: Path | None = None
    """The task's folder, from which the files that are attached to `input` were taken."""
    row: int | None = None
    """For a problem with files: its index in the task, by which the task finds its tests."""

    @property
    def scores_folder(self) -> bool:
        """Whether the scorer looks at the files that the system left."""
        scorer = getattr(self.task, "scorer", None)
        if scorer is None or not getattr(self.task, "_has_folders", False):
            return False
        return "folder" in inspect.signature(scorer).parameters

    def score(
        self,
        packed_answer: bytes,
        retry_on: Collection[str] = (),
        *,
        in_thread: bool = False,
        left: folders.Listing | None = None,
    ) -> Judgement:
        """The answer's score, and a fault if it cannot be scored. Raises Outage.

        A scorer may need the main thread, so its error `in_thread` only raises FailedInThread.
        `left` is what the system left in its folder, if that is not attached to the answer.
        """
        try:
            answer = plain_data.unpack(packed_answer)
        except plain_data.NotPlain as error:
            return Judgement(0.0, Fault("answer", str(error)))
        if isinstance(answer, Real) and answer != answer:
            return Judgement(0.0, Fault("answer", "the answer is NaN"))
        files = left or folders.attached(packed_answer)
        result = self.evaluated(answer, retry_on, files)
        if in_thread and isinstance(result, BaseException):
            raise FailedInThread
        for _ in range(_TRIES - 1):
            if _is_score(result):
                break
            # The scorer may have altered the answer that it was given.
            result = self.evaluated(plain_data.unpack(packed_answer), retry_on, files)
        if isinstance(result, NoScore):
            message = f"task {self.task.name!r} gave no score: {result}"
            return Judgement(0.0, Fault("unscored", message))
        if isinstance(result, BaseException):
            return Judgement(0.0, self._blame(result, answer, retry_on))
        text = printable(str(result.text or "")) if isinstance(result, Feedback) else ""
        return Judgement(*self._rescale(result, answer, retry_on), text, self._reading(answer))

    def _reading(self, answer: object) -> str | None:
        read = getattr(self.task, "_read", None)
        if read is None:
            return ""
        found = read(answer, pickle.loads(self.input))
        return None if found is None else digest(ascii(found).encode())[:8]

    def evaluated(
        self, answer: object, retry_on: Collection[str] = (), files: folders.Listing | None = None
    ) -> object:
        """What the scorer returns or raises. `files` are those that the system left."""
        try:
            evaluate = self.task.evaluate
            more = {"input": pickle.loads(self.input)} if _takes_input(evaluate) else {}
            if not getattr(self.task, "_has_folders", False):
                return awaited(evaluate(answer, self.expected, **more))
            left = folders.attached(self.input) if files is None else files
            with folders.for_scoring(left or {}, self.hidden) as folder:
                more |= {"folder": folder, "row": self.row}
                return awaited(evaluate(answer, self.expected, **more))
        except (Exception, SystemExit) as error:
            if outage := outage_behind(error, retry_on):
                raise outage from None
            return error

    def _blame(self, error: BaseException, answer: object, retry_on: Collection[str]) -> Fault:
        """The answer's fault, unless the error is the suite's."""
        if self._is_refusal(error, retry_on):
            message = f"task {self.task.name!r} gave no score to {show(answer)}: {headline(error)}"
            return Fault("unscored", message, users_traceback(error))
        if not self._may_be_the_answers(error, retry_on) or self._is_broken(retry_on):
            with suites_fault(f"evaluate() of task {self.task.name!r}"):
                raise error
        message = f"task {self.task.name!r} cannot score {show(answer)}: {headline(error)}"
        return Fault("answer", message, users_traceback(error))

    def _rescale(
        self, result: Any, answer: object, retry_on: Collection[str]
    ) -> tuple[float, Fault | None]:
        if (value := _number(result)) is None:
            raise self._broken(f"returned {show(result)}. It must return a number.")
        if math.isnan(value):
            if self._is_broken(retry_on):
                raise self._broken("returned NaN, even for the expected answer.")
            return 0.0, Fault("answer", f"task {self.task.name!r} scores {show(answer)} as NaN")
        worst, best = scale_of(self.task)
        score = float((value - worst) / (best - worst))
        if score > 1 + _ROUNDING:
            raise self._broken(
                f"returned {value!r}, which is better than its best, {best!r}. Set `worst` and "
                "`best` on the task: best=100 for a percentage, or best=0 for a loss."
            )
        return min(max(score, 0.0), 1.0), None

    def _broken(self, how: str) -> BrokenSuite:
        return BrokenSuite(f"evaluate() of task {self.task.name!r} {how}")

    def _may_be_the_answers(self, error: BaseException, retry_on: Collection[str]) -> bool:
        # If the task lacks an attribute even when it scores the expected answer, the task is
        # broken.
        if isinstance(error, AttributeError) and error.obj is self.task:
            return self._scores_itself(retry_on, _TRIES)
        return isinstance(error, SHAPE_ERRORS)

    def _is_refusal(self, error: BaseException, retry_on: Collection[str]) -> bool:
        """Whether a judge refused this one answer: it does score a right one and a wrong one."""
        # The errors of `requests` are OSErrors too, and have the service's response.
        if isinstance(error, (*SHAPE_ERRORS, *_SUITE_ERRORS)) and not hasattr(error, "response"):
            return False
        if not self._scores_itself(retry_on, 1):
            return False
        wrong = (
            one.expected for one in self.neighbours() if repr(one.expected) != repr(self.expected)
        )
        return any(_is_score(self.evaluated(answer, retry_on)) for answer in islice(wrong, 1))

    def neighbours(self) -> Iterator["DrawnProblem"]:
        """A few other problems of the same task."""
        for seed in first_seeds(self.task, 8):
            other = draw(self.task, seed)
            if other.input != self.input:
                yield other

    def _is_broken(self, retry_on: Collection[str]) -> bool:
        """Whether the scorer fails on this problem's expected answer, but works on another's."""
        if self._scores_itself(retry_on, _TRIES):
            return False
        others = (draw(self.task, seed) for seed in first_seeds(self.task, 3))
        return any(other._scores_itself(retry_on, 1) for other in others)

    def _scores_itself(self, retry_on: Collection[str], tries: int) -> bool:
        return any(_is_score(self.evaluated(self.expected, retry_on)) for _ in range(tries))


def _takes_input(evaluate: Any) -> bool:
    """Reading a signature takes longer than most scorers do, so it is read once for a method."""
    return (
        _method_takes_input(evaluate.__func__)
        if inspect.ismethod(evaluate)
        else takes_input(evaluate)
    )


@cache
def _method_takes_input(function: Callable[..., Any]) -> bool:
    return takes_input(partial(function, None))


def _number(result: Any) -> float | None:
    result = result.score if isinstance(result, Feedback) else result
    try:
        return None if isinstance(result, str | bytes) else float(result)
    except (TypeError, ValueError):
        return None
    except OverflowError:
        return math.inf if result > 0 else -math.inf


def _is_score(result: object) -> bool:
    value = _number(result)
    return value is not None and not math.isnan(value)


def draw(task: Task, seed: int) -> DrawnProblem:
    reseed(seed)
    with suites_fault(f"generate({seed}) of task {task.name!r}"):
        pair = task.generate(seed)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"generate() of task {task.name!r} returned {show(pair)}. "
                "It must return (input, expected)."
            )
        # The input's class may be one from a notebook, which the system's process cannot import.
        pickler = _InputPickler if tensors.in_use() else cloudpickle.Pickler
        given = tensors.dumps(pair[0], pickler)
        groups = getattr(task, "_groups", ())
        group = digest(ascii(groups[seed]).encode())[:16] if groups and groups[seed] else ""
        if not getattr(task, "_has_folders", False):
            return DrawnProblem(task, given, pair[1], group=group)
        shown, hidden = task._folders_of(seed)  # type: ignore[attr-defined]
        files = folders.for_system(shown) if shown else {}
        return DrawnProblem(
            task, folders.attach(given, files), pair[1], hidden, group, shown, row=seed
        )


class _InputPickler(tensors.ByValue, cloudpickle.Pickler):  # type: ignore[misc]
    pass


def first_seeds(task: Task, count: int) -> range:
    return range(min(count, getattr(task, "distinct_problems", None) or count))


def training_seeds(task: Task, seed: int, cycle: int, count: int, *, examined: bool) -> list[int]:
    """The seeds of a cycle's problems.

    A finite task that is also `examined` keeps half of its problems for the exam.
    """
    pool = _pool(task, seed)
    if pool is None:
        return [derive(seed, "practice", task.name, cycle, i) for i in range(count)]
    pool = pool[len(pool) // 2 :] if examined else pool
    count = min(count, len(pool))
    return [int(pool[((cycle - 1) * count + i) % len(pool)]) for i in range(count)]


def exam_seeds(task: Task, seed: int, count: int, *, practised: bool) -> list[int]:
    """The seeds of an exam's problems.

    A finite task that is also `practised` gives only the half that training never draws.
    """
    pool = _pool(task, seed)
    if pool is None:
        return [derive(seed, "exam", task.name, i) for i in range(count)]
    return [int(index) for index in (pool[: len(pool) // 2] if practised else pool)[:count]]


def selection_seeds(task: Task, seed: int, count: int) -> list[int]:
    """The seeds of a training task's problems on which `best-round` chooses its best.

    Of a finite task they are the ones that training would reach last.
    """
    pool = _pool(task, seed)
    if pool is None:
        return [derive(seed, "selection", task.name, i) for i in range(count)]
    return [int(index) for index in pool[::-1][:count]]


def _pool(task: Task, seed: int) -> Any:
    """A finite task's indices in this seed's order, or None."""
    size = getattr(task, "distinct_problems", None)
    if size is None:
        return None
    from numpy.random import RandomState  # A job whose suite has no use for NumPy starts sooner.

    return RandomState(derive(seed, "order", task.name)).permutation(int(size))
