"""A data set of reasoning-gym as a task. It runs in a job, and leaves the package to the worker."""

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._reasoning_gym.client import (
    SECONDS_TO_GENERATE,
    SECONDS_TO_SCORE,
    DataSet,
    GymProblem,
    Unusable,
    client,
)

Portion = Literal["all", "practised", "heldout"]
"""Which of a data set's problems a task draws."""

_HELDOUT_SHARE = 0.3
_TRIES_TO_CHECK = 200
_TRIES_TO_GENERATE = 5000
"""It is far more than the check takes, so that a task that passed does not fail in a run."""
_MOST_UNUSABLE_IN_A_ROW = 100
_NO_ANSWER = "(any valid solution)"


class Expected(str):
    """A right answer as text, which also carries the problem for the scorer.

    Reports show the text, and `practice.expected` sends the system a plain string.
    """

    problem: GymProblem

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True, eq=False)
class GymTask:
    """The problems of one data set, or one portion of them."""

    name: str
    data_set: DataSet
    portion: Portion
    partial: bool

    def generate(self, seed: int) -> tuple[str, Expected]:
        problem = _draw(self, seed)
        expected = Expected(_NO_ANSWER if problem.answer is None else problem.answer)
        expected.problem = problem
        return problem.question, expected

    def evaluate(self, answer: object, expected: Expected) -> float:
        if not isinstance(answer, str | Real):
            raise TypeError(f"An answer is text or a number, not {show(answer)}.")
        score = _score(self, expected.problem, str(answer))
        if score is None:
            raise ValueError(f"Scoring it takes over {SECONDS_TO_SCORE} s of processor time.")
        return score if self.partial else float(score == 1)

    def check(self) -> GymProblem:
        """Return one problem. Raises InputError unless the task has at least two."""
        questions = set()
        for problem in self._problems(0, _TRIES_TO_CHECK):
            questions.add(problem.question)
            if len(questions) > 1:
                return problem
        raise self._too_few_problems()

    def _problems(self, seed: int, tries: int) -> Iterator[GymProblem]:
        """The usable problems of this task's portion, among those that this seed tries."""
        # The package adds its seed to the index, so neighbouring seeds would share their problems.
        indices = random.Random(seed)
        unusable = 0
        for _ in range(tries):
            problem = self._problem_at(indices.getrandbits(31))
            if isinstance(problem, Unusable):
                unusable += 1
                if unusable == _MOST_UNUSABLE_IN_A_ROW:
                    raise self.data_set.refusal(problem.reason)
                continue
            unusable = 0
            if self.portion in ("all", _portion_of(problem.question)):
                yield problem

    def _problem_at(self, index: int) -> GymProblem | Unusable:
        try:
            problem: GymProblem | Unusable = client.ask(
                "problem", self.data_set, index, seconds=SECONDS_TO_GENERATE
            )
        except TimeoutError:
            reason = f"making one problem takes over {SECONDS_TO_GENERATE} s of processor time"
            raise self.data_set.refusal(reason) from None
        return problem

    def _too_few_problems(self) -> InputError:
        purpose = "" if self.portion == "all" else " to divide between training and exams"
        return self.data_set.refusal(f"it has too few different problems{purpose}")


# Every exam draws the same problems again, and some take a second to make.
@lru_cache(maxsize=4096)
def _draw(task: GymTask, seed: int) -> GymProblem:
    problem = next(task._problems(seed, _TRIES_TO_GENERATE), None)
    if problem is None:
        raise task._too_few_problems()
    return problem


# A job tries a failed scorer three times, and one wait for the time limit is enough.
@lru_cache(maxsize=1)
def _score(task: GymTask, problem: GymProblem, answer: str) -> float | None:
    """The answer's score with partial credit, or None if scoring it ran out of time."""
    try:
        return float(client.ask("score", task.data_set, problem, answer, seconds=SECONDS_TO_SCORE))
    except TimeoutError:
        return None
    except InputError as refusal:
        # This is the suite's fault, and a ValueError from a scorer is charged to the system.
        raise RuntimeError(str(refusal)) from None


def _portion_of(question: str) -> Portion:
    """Where a question belongs, whatever the seed or the settings that made it.

    Letter case and spacing are ignored, as they are when a run looks for leaked problems.
    """
    text = " ".join(question.casefold().split())
    digest = hashlib.sha256(text.encode()).digest()
    return "heldout" if int.from_bytes(digest[:4]) < _HELDOUT_SHARE * 2**32 else "practised"
