"""Times a job's work, and logs the times as events.

The progress line estimates the time left from them, and the summary says if starting the system's
processes took most of the run. No score depends on them.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_rsibench.store.store import Store

_REPORTING = 1.0
"""The least number of seconds between two events that count an exam's solves."""


class WorkTimer:
    """Logs how long cycles and solves take, for the time left. Any thread may use it.

    Outside a run, such as in `check`, it logs nothing.
    """

    def __init__(self) -> None:
        self._store: Store | None = None
        self._announced = False
        self._lock = threading.Lock()
        self._last_lap = time.monotonic()
        self._solves = 0
        self._starting: list[float] = []

    def begin(self, store: Store | None) -> None:
        """Start timing a piece of work, whose events go to this store."""
        self._store, self._last_lap = store, time.monotonic()
        self._solves, self._starting = 0, []
        if store and not self._announced:
            self._announced = True
            store.log_event("job")

    def lap(self, event: str, **facts: object) -> None:
        """Log an event with the seconds, the solves and the process starts since the last one."""
        with self._lock:
            now = time.monotonic()
            facts |= {"seconds": round(now - self._last_lap, 4), "solves": self._solves}
            facts |= {"starts": len(self._starting), "starting": round(sum(self._starting), 4)}
            self._last_lap, self._solves, self._starting = now, 0, []
        if self._store:
            self._store.log_event(event, **facts)

    def count_solve(self) -> None:
        with self._lock:
            self._solves += 1
        if time.monotonic() - self._last_lap > _REPORTING:
            self.lap("solves")

    @contextmanager
    def starting_process(self, *, to_be_kept: bool) -> Iterator[None]:
        """Time the start of a process. One that is kept starts once, so no rate should hold it."""
        began = time.monotonic()
        yield
        seconds = time.monotonic() - began
        with self._lock:
            if to_be_kept:
                self._last_lap = min(self._last_lap + seconds, time.monotonic())
            else:
                self._starting.append(seconds)
