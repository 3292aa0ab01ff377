"""Declares what a call cost. Users call `spend` from a system, a scorer or an oracle.

It runs in any process. A job and a system's process each say where their costs go. Anywhere else
they go nowhere, so the same code can run outside pytest-rsibench.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_rsibench.contract import child_requests

Receiver = Callable[[int | None, float | None], None]
"""Takes tokens and US dollars, from any thread. None is an amount that was not declared."""

_receiver: Receiver | None = None


def spend(*, tokens: int | None = None, usd: float | None = None) -> None:
    """Declare a cost, from `modify`, `solve`, a scorer or an oracle, in any thread.

    Call it as soon as the cost is known: it then counts even if the call goes on to fail, and the
    run's caps see it. Outside a run it does nothing.
    """
    try:
        valid = all(amount is None or 0 <= amount < math.inf for amount in (tokens, usd))
    except TypeError:
        valid = False
    if not valid:
        raise ValueError(f"Costs must be finite and 0 or more, not {tokens=} and {usd=}.")
    if tokens is None and usd is None:
        return
    amounts = None if tokens is None else int(tokens), None if usd is None else float(usd)
    if receiver := _receiver:
        receiver(*amounts)
    elif child_requests.is_child():
        child_requests.ask("spend", *amounts)


def send_costs_to(receiver: Receiver | None) -> None:
    """Have `receiver` take what this process declares from now on."""
    global _receiver
    _receiver = receiver


@contextmanager
def costs_sent_to(receiver: Receiver | None) -> Iterator[Receiver | None]:
    """Send costs to a receiver until the block ends. It yields the receiver that it replaces."""
    earlier = _receiver
    send_costs_to(receiver)
    try:
        yield earlier
    finally:
        send_costs_to(earlier)
