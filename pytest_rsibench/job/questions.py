"""An exam's problems, drawn a little ahead of the system."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.sandbox.messages import SLICE
from pytest_rsibench.store.entries import Fault

ROUND = 100
"""The most problems in one round of calls."""

_MOST_BYTES = 2**20


@dataclass
class Question:
    problem: DrawnProblem
    index: int
    of: int
    stream: int
    """What the system's generators are set to for it."""
    violations: list[Fault] = field(default_factory=list)


class Questions:
    def __init__(self, undrawn: Iterator[Question]) -> None:
        self.waiting: deque[Question] = deque()
        self._undrawn = undrawn
        self._failure: Unmeasurable | None = None

    def any_left(self) -> bool:
        """Raises if the suite failed to draw the next one, so those before it are not lost."""
        if not self.waiting:
            self.draw_ahead(most=1)
        if not self.waiting and self._failure:
            raise self._failure
        return bool(self.waiting)

    def draw_ahead(self, most: int = 2 * ROUND) -> None:
        """Fill this round and the next, unless the problems are large or slow to draw."""
        waiting, until = self.waiting, time.monotonic() + SLICE
        size = sum(len(question.problem.input) for question in waiting)
        try:
            while len(waiting) < most and (size < _MOST_BYTES or len(waiting) < 2):
                if (question := next(self._undrawn, None)) is None:
                    return
                waiting.append(question)
                size += len(question.problem.input)
                if time.monotonic() > until:
                    return
        except Unmeasurable as failure:
            self._failure = failure
