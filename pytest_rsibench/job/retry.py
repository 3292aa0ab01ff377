"""Tries a call again while a service is unavailable, and stops the run if that lasts.

It runs in a job. Training, exams, passes and the first look at a system each have a `Retrier`.
"""

import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pytest_rsibench.contract.failures import LastingOutage, RunStopped
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job import shutdown
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.store.store import Store

Result = TypeVar("Result")

_FIRST, _GROWTH, _LONGEST = 0.1, 1.6, 20.0
"""The first pause in seconds, the factor between pauses, and the longest."""

# The global generator is seeded alike in every job, and scorers draw from it.
_jitter = random.Random()


class Retrier:
    """Given a store, it records each lost try there, against the `log` that is being filled."""

    def __init__(self, limits: Limits, store: Store | None = None, log: Path | None = None) -> None:
        self.retry_on, self._seconds = limits.retry_on, limits.retry_for
        self._store, self._log = store, log

    def call(self, what: str, function: Callable[[], Result]) -> Result:
        """The function's result, once it raises no Outage. The clock starts at the first."""
        pause, deadline = _FIRST, None
        while True:
            try:
                return function()
            except Outage as error:
                outage = error
            if outage.denied:
                raise _denied(what, outage)
            self.record_loss(retries=1)
            now = time.monotonic()
            deadline = now + self._seconds if deadline is None else deadline
            asked, left = outage.retry_after or 0.0, deadline - now
            if asked > left or left <= 0:
                raise self._given_up(what, outage, asked if left > 0 else None)
            # Jitter keeps the jobs that one rate limit refused from all returning together.
            if _wait(min(asked + pause * _jitter.uniform(0.5, 1), left)):
                raise RunStopped("The run has ended.")
            pause = min(pause * _GROWTH, _LONGEST)

    def record_loss(self, **costs: float) -> None:
        """Add to the log's `Loss`."""
        if self._store and self._log and any(costs.values()):
            self._store.log_event("lost", log=self._log.name, **costs)

    def _given_up(self, what: str, outage: Outage, asked: float | None) -> LastingOutage:
        limit = f"--rsi-retry-for={self._seconds:g}"
        how = f"still unavailable after {limit} s"
        if asked is not None:
            how = f"unavailable and asks for a wait of {asked:g} s, which would pass {limit} s"
        return LastingOutage(
            f"A service that {what} needs is {how}: {outage.message}\n"
            "This is not charged to the system. Once the service is back, go on with "
            f"--rsi-resume.\n{outage.detail}"
        )


def _denied(what: str, outage: Outage) -> LastingOutage:
    return LastingOutage(
        f"A service that {what} needs refused access: {outage.message}\n"
        "This is not charged to the system. Check the API key and what it may use, then go on with "
        "--rsi-resume."
    )


def _wait(seconds: float) -> bool:
    """Sleep, and say whether the run ended meanwhile."""
    return shutdown.stop_requested.wait(seconds)
