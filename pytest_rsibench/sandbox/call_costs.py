"""Adds up the costs that a system declares, call by call, so that each answer can have its own.

A sandbox keeps one, in the job. A run's totals and caps do not depend on it.
"""

import threading
from collections.abc import Iterable

from pytest_rsibench.store.entries import Cost


class CallCosts:
    """Any thread may use it. `call` is an overlapping call's id, and None for any other call."""

    def __init__(self) -> None:
        self._by_call: dict[int | None, Cost] = {}
        self._lock = threading.Lock()

    def add(self, cost: Cost, call: int | None = None) -> None:
        with self._lock:
            self._by_call[call] = total_cost([self._by_call.get(call, Cost()), cost])

    def take(self, call: int | None = None) -> Cost:
        """What was declared for the call since this was last asked."""
        with self._lock:
            cost = self._by_call.pop(call, Cost())
            # A thread or process that the system started does not know which call it serves.
            # Its cost may belong to any call in flight, so no call's cost is known.
            if None in self._by_call:
                return Cost()
            return cost


def total_cost(costs: Iterable[Cost]) -> Cost:
    """The sum, in which an amount stays None if no cost declares it."""
    tokens, usd = None, None
    for cost in costs:
        if cost.tokens is not None:
            tokens = (tokens or 0) + cost.tokens
        if cost.usd is not None:
            usd = (usd or 0.0) + cost.usd
    return Cost(tokens, usd)
