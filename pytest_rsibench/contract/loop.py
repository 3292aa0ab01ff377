"""Runs an optimizer that has its own main loop in a thread, and pauses it between cycles.

It runs in the system's process. The user's system calls `Loop.step` from `modify`.
"""

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pytest_rsibench.contract.errors import BudgetExhausted
from pytest_rsibench.contract.system import Feedback, Practice, Problem

Result = TypeVar("Result")


class _Stopped(BaseException):
    """Unwinds a loop's thread. Not an Exception, which optimizers often catch around a scorer."""


class LoopPractice:
    """One `practice` for all cycles. A call that exceeds the budget waits for the next cycle."""

    def __init__(self, practice: Practice) -> None:
        self._practice = practice
        self._turns = threading.Condition()
        self._calling = threading.Lock()
        self._exhausted: Practice | None = None
        self._running = True
        self._over = False
        self._error: BaseException | None = None

    @property
    def problems(self) -> Sequence[Problem]:
        return self._practice.problems

    @property
    def cycle(self) -> int:
        return self._practice.cycle

    @property
    def remaining(self) -> int:
        return self._call_with_budget(lambda practice: practice.remaining)

    def score(self, problem: Problem, answer: Any) -> float:
        return self._call_with_budget(lambda practice: practice.score(problem, answer))

    def feedback(self, problem: Problem, answer: Any) -> Feedback:
        return self._call_with_budget(lambda practice: practice.feedback(problem, answer))

    def expected(self, problem: Problem) -> Any:
        return self._call_with_budget(lambda practice: practice.expected(problem))

    def propose(self, goal: Any) -> Sequence[Problem]:
        return self._call_with_budget(lambda practice: practice.propose(goal))

    def spend(self, *, tokens: int | None = None, usd: float | None = None) -> None:
        self._practice.spend(tokens=tokens, usd=usd)

    def pause(self) -> None:
        """End the cycle here, and return when the next begins."""
        self._wait_for_next_cycle(self._practice)

    def _call_with_budget(self, call: Callable[[Practice], Result]) -> Result:
        while not self._over:
            practice = self._practice
            # After one refusal the other threads do not ask, which would count against the system.
            with self._calling:
                try:
                    if self._exhausted is not practice:
                        return call(practice)
                except BudgetExhausted:
                    self._exhausted = practice
            self._wait_for_next_cycle(practice)
        raise _Stopped

    def _wait_for_next_cycle(self, practice: Practice) -> None:
        with self._turns:
            # Another of the loop's threads may have ended that cycle already.
            if self._practice is practice:
                self._running = False
                self._turns.notify_all()
            self._turns.wait_for(lambda: self._running or self._over)
            if self._over:
                raise _Stopped

    def _resume(self, practice: Practice) -> None:
        with self._turns:
            self._practice, self._running, self._exhausted = practice, True, None
            self._turns.notify_all()

    def _await_pause(self) -> None:
        with self._turns:
            self._turns.wait_for(lambda: not self._running or self._over)

    def _finish(self, error: BaseException | None = None) -> None:
        with self._turns:
            self._over, self._error = True, error
            self._turns.notify_all()


class Loop:
    """Runs `run(practice)` in a thread, one cycle's budget at a time.

    Call `step` from `modify`, and `stop` from `set_state`. `run` should start from the system's
    state and keep it up to date, because it is started afresh after a stop or a fault.
    """

    def __init__(self, run: Callable[[LoopPractice], object]) -> None:
        self._run = run
        self._live: tuple[LoopPractice, threading.Thread] | None = None

    def step(self, practice: Practice) -> None:
        """Let the loop run until it pauses or ends. Whatever it raised is raised here."""
        if self._live is None:
            shared = LoopPractice(practice)
            thread = threading.Thread(target=self._main, args=[shared], daemon=True)
            self._live = shared, thread
            thread.start()
        else:
            shared = self._live[0]
            shared._resume(practice)
        shared._await_pause()
        if (error := shared._error) is not None:
            self.stop()
            raise error

    def stop(self) -> None:
        """End the loop where it is paused. The next step starts it again."""
        if self._live is not None:
            (shared, thread), self._live = self._live, None
            shared._finish()
            thread.join()

    def _main(self, practice: LoopPractice) -> None:
        try:
            started = self._run(practice)
            if inspect.iscoroutine(started):
                import asyncio

                asyncio.run(started)
        except BaseException as error:
            practice._finish(error)
        else:
            practice._finish()
