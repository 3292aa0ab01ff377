"""Reads the times that jobs logged among a run's events, in the main process."""

from msgspec import Struct

from pytest_rsibench.store.entries import Startup
from pytest_rsibench.store.store import Log, Store


class Lap(Struct):
    """An event, with what a job did since its last one. Other events decode with all zeros."""

    event: str
    time: float = 0.0
    seconds: float = 0.0
    cycles: int = 0
    solves: int = 0
    starts: int = 0
    """How many processes were started for the system, and `starting` the seconds that took."""
    starting: float = 0.0
    retries: int = 0


def read_startup(store: Store) -> Startup:
    laps = Log(store.events.path, Lap).read()
    return Startup(
        processes=sum(lap.starts for lap in laps),
        seconds=round(sum(lap.starting for lap in laps), 3),
        of_seconds=round(sum(lap.seconds for lap in laps), 3),
    )
