"""A data set of reasoning-gym as a task. It runs in a job, and leaves the package to the worker."""

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from pytest_rsibench.contract.errors import show
from pytest_rsibench.suites._reasoning_gym.client import (
    SECONDS_TO_GENERATE,
    SECONDS_TO_SCORE,
    DataSet,
    Problem,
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

    problem: Problem

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True)
class GymTask:
    name: str
    data_set: DataSet
    portion: Portion
    partial: bool
    _drawn: dict[int, Problem] = field(default_factory=dict, repr=False, compare=False)
    """Every exam draws the same problems again, and some take a second to make."""
    _too_slow: set[tuple[str, str]] = field(default_factory=set, repr=False, compare=False)
    """The questions and answers that ran out of time. A job tries a failed scorer three times."""

    def generate(self, seed: int) -> tuple[str, Expected]:
        if seed not in self._drawn:
            problem = next(self._problems(seed, _TRIES_TO_GENERATE), None)
            if problem is None:
                raise self._too_few_problems()
            self._drawn[seed] = problem
        problem = self._drawn[seed]
        expected = Expected(_NO_ANSWER if problem.answer is None else problem.answer)
        expected.problem = problem
        return problem.question, expected

    def evaluate(self, answer: object, expected: Expected) -> float:
        if not isinstance(answer, str | Real):
            raise TypeError(f"An answer is text or a number, not {show(answer)}.")
        score = self._score(str(answer), expected.problem)
        return score if self.partial else float(score == 1)

    def check(self) -> Problem:
        """Return one problem. Raises InputError unless the task has at least two."""
        questions = set()
        for problem in self._problems(0, _TRIES_TO_CHECK):
            questions.add(problem.question)
            if len(questions) > 1:
                return problem
        raise self._too_few_problems()

    def _score(self, answer: str, problem: Problem) -> float:
        attempt = problem.question, answer
        if attempt not in self._too_slow:
            try:
                arguments = self.data_set, problem, answer
                return float(client.ask("score", *arguments, seconds=SECONDS_TO_SCORE))
            except TimeoutError:
                self._too_slow.add(attempt)
        raise ValueError(f"Scoring it takes over {SECONDS_TO_SCORE} s of processor time.")

    def _problems(self, seed: int, tries: int) -> Iterator[Problem]:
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

    def _problem_at(self, index: int) -> Problem | Unusable:
        try:
            problem: Problem | Unusable = client.ask(
                "problem", self.data_set, index, seconds=SECONDS_TO_GENERATE
            )
        except TimeoutError:
            reason = f"making one problem takes over {SECONDS_TO_GENERATE} s of processor time"
            raise self.data_set.refusal(reason) from None
        return problem

    def _too_few_problems(self) -> Exception:
        purpose = "" if self.portion == "all" else " to divide between training and exams"
        return self.data_set.refusal(f"it has too few different problems{purpose}")


def _portion_of(question: str) -> Portion:
    """Where a question belongs, whatever the seed or the settings that made it.

    Letter case and spacing are ignored, as they are when a run looks for leaked problems.
    """
    text = " ".join(question.casefold().split())
    digest = hashlib.sha256(text.encode()).digest()
    return "heldout" if int.from_bytes(digest[:4]) < _HELDOUT_SHARE * 2**32 else "practised"
