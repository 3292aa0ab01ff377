"""The log of what the tests of a suite's scorer found. A job writes it, once in a run."""

from msgspec import Struct

from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.store import Log, Store


class Leniency(Struct):
    found: str
    fault: str = ""
    """Why the scorer's scores would mean nothing, and the remedy."""
    accepts_empty: bool = False
    """Whether it gave full marks to an empty answer, where that cannot be the right one."""
    tried_threads: bool = False


def leniency_log(store: Store, plan: Plan) -> Log[Leniency]:
    return store.log("scorer", plan.seeds[0], Leniency)
