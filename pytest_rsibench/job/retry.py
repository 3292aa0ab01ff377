"""Tries a call again while a service is unavailable, and stops the run if that lasts.

It runs in a job. Training, exams, passes and the probe of a system each have a `Retrier`.

An error that looks like an outage may be one problem's own, such as a flagged input or a time limit
that it always passes. So before the run is stopped, the same service is given other problems. If it
answers those, time after time, and in between still fails this one, the fault is the problem's.
Once a run has found that of some error, it tests the next problem with it after a few tries.
"""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pytest_rsibench.common.failures import LastingOutage, RunStopped, without_ids
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.job import shutdown
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.problems.drawing import DrawnProblem, Judgement
from pytest_rsibench.store.entries import Fault
from pytest_rsibench.store.store import Store

Result = TypeVar("Result")

_FIRST, _GROWTH, _LONGEST = 0.1, 1.6, 20.0
"""The first pause in seconds, the factor between pauses, and the longest."""

# The global generator is seeded alike in every job, and scorers draw from it.
_jitter = random.Random()
# The store has these too, but on a cluster a job does not keep its events.
_errors_of_problems: set[str] = set()

_ROUNDS = 4
"""How many other problems must be answered, each followed by two failures of the one in doubt."""
_UNANSWERED = 4
"""How many other problems may fail before the service counts as down."""
_FEW_TRIES = 3

OtherCalls = Callable[[], Iterable[Callable[[], object]]]
"""Gives calls to the same service about other problems. Each raises Outage if it fails."""


def most_refusals(problems: int) -> int:
    """How many of these problems may keep failing before that counts as an outage.

    A system may answer some problems without its service, so a few answers prove little.
    """
    return max(problems // 4, 2)


class ProblemFails(Exception):
    """A call keeps failing while the service answers others."""

    def __init__(self, outage: Outage) -> None:
        super().__init__(f"{outage.message}, each time, while other problems were answered")
        self.detail = outage.detail


class Retrier:
    """Given a store, it records each lost try there, against the `log` that is being filled."""

    def __init__(self, limits: Limits, store: Store | None = None, log: Path | None = None) -> None:
        self.retry_on, self._seconds = limits.retry_on, limits.retry_for
        self._store, self._log = store, log

    def call(
        self,
        what: str,
        function: Callable[[], Result],
        others: OtherCalls | None = None,
        remove_cause: Callable[[Outage], bool] | None = None,
    ) -> Result:
        """The function's result, once it raises no Outage. The clock starts at the first.

        A function that works on many problems gives `remove_cause` in place of `others`. That
        leaves out the problems which cause the error, and says whether there were any.

        Raises LastingOutage or, if `others` show that the service works, ProblemFails.
        """
        pause, deadline = _FIRST, None
        for tries in itertools.count(1):
            try:
                return function()
            except Outage as error:
                outage = error
            if not outage.denied:
                self.record_loss(retries=1)
            now = time.monotonic()
            if deadline is None:
                deadline = now + self._seconds
            asked, left = outage.retry_after or 0.0, deadline - now
            is_over = outage.denied or left <= 0
            # A service that names a wait has said that the trouble is its own.
            should_test = not asked and (is_over or self._is_suspect(outage, tries))
            if should_test and others:
                with suppress(Outage):
                    return self._try_between(others, function, outage)
            if should_test and not outage.denied and remove_cause and remove_cause(outage):
                return self.call(what, function, remove_cause=remove_cause)
            if outage.denied:
                raise _denied(what, outage)
            if is_over:
                raise self._given_up(what, outage, asked=None)
            if asked > left:
                raise self._given_up(what, outage, asked)
            # Jitter keeps the jobs that one rate limit refused from all returning together.
            if _wait(min(asked + pause * _jitter.uniform(0.5, 1), left)):
                break
            pause = min(pause * _GROWTH, _LONGEST)
        raise RunStopped("The run has ended.")

    def fails_alone(
        self, function: Callable[[], object], others: OtherCalls, outage: Outage
    ) -> bool:
        """Whether the function keeps failing while the service answers the other calls."""
        try:
            self._try_between(others, function, outage)
        except ProblemFails:
            return True
        except Outage:
            return False
        return False

    def _try_between(
        self, others: OtherCalls, function: Callable[[], Result], outage: Outage
    ) -> Result:
        """The function's result after all. Raises ProblemFails, or Outage if others fail too."""
        answered = unanswered = 0
        for other in itertools.cycle(others()):
            try:
                other()
            except Outage:
                unanswered += 1
                if unanswered == _UNANSWERED:
                    break
                continue
            # Twice, so that a service that fails every second call cannot look like a bad problem.
            for _ in range(2):
                try:
                    return function()
                except Outage:
                    self.record_loss(retries=1)
            answered += 1
            if answered == _ROUNDS:
                self._remember(outage)
                raise ProblemFails(outage)
        raise outage

    def _remember(self, outage: Outage) -> None:
        error = without_ids(outage.message)
        if error not in _errors_of_problems:
            _errors_of_problems.add(error)
            if self._store:
                self._store.log_event("problem-fails", error=error)

    def _is_suspect(self, outage: Outage, tries: int) -> bool:
        """Whether it is time to test an error that this run has traced to a problem before."""
        if tries != _FEW_TRIES:
            return False
        events = self._store.events.read() if self._store else []
        known = {event.get("error") for event in events if event.get("event") == "problem-fails"}
        return without_ids(outage.message) in known | _errors_of_problems

    def record_loss(self, **costs: float) -> None:
        """Add to the log's `Loss`."""
        if self._store and self._log and any(costs.values()):
            self._store.log_event("lost", log=self._log.name, **costs)

    def _given_up(self, what: str, outage: Outage, asked: float | None) -> LastingOutage:
        limit = f"--rsi-retry-for={self._seconds:g}"
        how = f"still unavailable after {limit} s"
        if asked is not None:
            how = f"unavailable and asks for a wait of {asked:g} s, which would pass {limit} s"
        advice = (
            "This is not charged to the system. Once the service is back, go on with --rsi-resume."
        )
        if what == "modify()":
            advice += " If one request of modify() causes this, have modify() catch it and go on."
        return LastingOutage(
            f"A service that {what} needs is {how}: {outage.message}\n{advice}\n{outage.detail}",
            outage.message,
        )


def _denied(what: str, outage: Outage) -> LastingOutage:
    return LastingOutage(
        f"A service that {what} needs refused access: {outage.message}\n"
        "This is not charged to the system. Check the API key and what it may use, then go on with "
        "--rsi-resume.",
        outage.message,
        denied=True,
    )


def _wait(seconds: float) -> bool:
    """Sleep, and say whether the run ended meanwhile."""
    return shutdown.stop_requested.wait(seconds)


def score_patiently(
    problem: DrawnProblem, score: Callable[[], Judgement], retrier: Retrier
) -> Judgement:
    """Call `score`. An answer that a judge keeps refusing, while it scores others, gets a fault."""

    def others() -> Iterator[Callable[[], object]]:
        for other in problem.neighbours():
            yield partial(other.evaluated, other.expected, retrier.retry_on)

    try:
        return retrier.call("the scorer", score, others)
    except ProblemFails as failure:
        message = f"task {problem.task.name!r} gave no score: {failure}"
        return Judgement(0.0, Fault("unscored", message, failure.detail))


def find_refused(
    problems: Sequence[DrawnProblem],
    solve: Callable[[DrawnProblem], None],
    outage: Outage,
    retrier: Retrier,
) -> list[DrawnProblem]:
    """Solve each problem alone, and return those that explain the outage.

    Most systems solve their practice problems in `modify`. If their service always fails on one of
    them, every try of the cycle seems to be an outage, and the error does not name the problem.
    Those that fail alone with the same error are tested as an exam's problem would be. The result
    is empty if the service itself may be down.
    """
    answered, failing = [], []
    for problem in problems:
        try:
            solve(problem)
        except Outage as error:
            retrier.record_loss(retries=1)
            failing.append(problem)
            is_other_error = without_ids(error.message) != without_ids(outage.message)
            if is_other_error or len(failing) > most_refusals(len(problems)):
                return []
        else:
            answered.append(problem)

    others = [partial(solve, problem) for problem in answered]
    return [
        problem
        for problem in failing
        if retrier.fails_alone(partial(solve, problem), lambda: others, outage)
    ]
