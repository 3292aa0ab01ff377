"""Writes down what a job's work costs, and asks the executor whether the caps allow another call.

It runs in a job, where any thread may use it. A job cannot total the run's costs itself: on a
cluster it sees only its own.
"""

from collections.abc import Callable
from pathlib import Path

from pytest_rsibench.contract.failures import CapReached
from pytest_rsibench.plan.limits import Caps
from pytest_rsibench.store.costs import record_cost
from pytest_rsibench.store.entries import Cost, Phase
from pytest_rsibench.store.store import Store

CapCheck = Callable[[Caps], str | None]
"""Gives the reason why no further call may start, or None if one may."""


class Costs:
    def __init__(self, ask: CapCheck = lambda caps: None) -> None:
        self._ask = ask
        self._account: tuple[Store, Path] | None = None
        self._phase: Phase = "training"

    def charge_to(self, store: Store, log: Path | None, phase: Phase = "training") -> None:
        """Charge what follows to the work that fills `log`. A probe has none, nor a run folder."""
        self._account = (store, log) if log else None
        self._phase = phase

    def of_system(self, tokens: int | None, usd: float | None) -> None:
        """Take a cost that was declared in the system's process."""
        if account := self._account:
            record_cost(*account, self._phase, Cost(tokens, usd))

    def of_suite(self, tokens: int | None, usd: float | None) -> None:
        """Take a cost that was declared in the job itself, and so by the suite's code."""
        if account := self._account:
            record_cost(*account, "scoring", Cost(tokens, usd))

    def check(self, caps: Caps | None) -> None:
        """Call this before each call that may cost money. Raises CapReached if it may not start."""
        if caps and (refusal := self._ask(caps)):
            raise CapReached(refusal)
