"""Tells a job whether the run's caps allow another call.

The executors call it in the main process, or in an xdist worker. It totals the run's event log, so
it sees every job and every earlier part of a resumed run.
"""

import threading

from pytest_rsibench.plan.limits import Caps
from pytest_rsibench.store.costs import CostTally
from pytest_rsibench.store.store import Store


class CapChecker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tallies: dict[Store, CostTally] = {}

    def refusal(self, store: Store, caps: Caps) -> str | None:
        """Why no further call may start, or None if one may."""
        with self._lock:
            if store not in self._tallies:
                self._tallies[store] = CostTally(store)
        total = self._tallies[store].total()
        if caps.usd is not None and (total.usd or 0) >= caps.usd:
            reached = f"--rsi-max-usd={caps.usd:.15g}"
        elif caps.tokens is not None and (total.tokens or 0) >= caps.tokens:
            reached = f"--rsi-max-tokens={caps.tokens}"
        else:
            return None
        return f"The run has reached {reached}. To go on, give --rsi-resume and a higher cap."
