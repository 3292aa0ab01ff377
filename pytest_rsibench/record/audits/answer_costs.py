"""Works out what one answer cost on each side of the verdict, from what the system declared.

`signs` calls it in the main process, at the end of a run.
"""

from collections.abc import Sequence

from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.store.store import Store


def answer_costs(plan: Plan, store: Store) -> dict[str, tuple[float, float]]:
    """For `tokens` and `usd`: the mean cost of an answer of the first state, and of the last.

    Only the held-out problems that both answered count. A unit is left out if a side never
    declared it, since its cost there is unknown.
    """
    firsts, lasts = [], []
    heldout = set(plan.heldout)
    for seed in plan.seeds:
        cycles = store.trial(SYSTEM.name, seed).read()
        if len(cycles) <= plan.sizes.cycles:
            continue
        before = {one.key: one for one in store.exam(plan.system, seed, cycles[0].state).read()}
        for last in store.exam(plan.system, seed, cycles[plan.sizes.cycles].state).read():
            first = before.get(last.key)
            if first and first.answer and last.answer and last.task in heldout:
                firsts.append(first)
                lasts.append(last)
    return mean_costs(firsts, lasts)


def mean_costs(
    firsts: Sequence[Attempt], lasts: Sequence[Attempt]
) -> dict[str, tuple[float, float]]:
    """The same, from the two sides' attempts at the problems that both answered."""
    costs = {}
    for unit in ("tokens", "usd"):
        at_first, at_last = _mean(firsts, unit), _mean(lasts, unit)
        if at_first is not None and at_last is not None:
            costs[unit] = at_first, at_last
    return costs


def _mean(attempts: Sequence[Attempt], unit: str) -> float | None:
    """A system that calls its model only on hard problems declares nothing on the others."""
    amounts = [getattr(attempt, unit) for attempt in attempts]
    declared: list[float] = [amount for amount in amounts if amount is not None]
    return sum(declared) / len(attempts) if declared else None
