"""Having each piece of work done exactly once, whichever thread or xdist worker asks first."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.executors.local import Executor
from pytest_rsibench.job.main import Work
from pytest_rsibench.store.store import Store

Item = TypeVar("Item")
Result = TypeVar("Result")

_REMEMBERED = 128


class LoggedWork(Work[None], Protocol):
    """Work whose whole result is a log in the store."""

    def log(self, store: Store) -> Path: ...


class Dispatcher:
    """Has work done unless the store shows that it has been.

    If the store is `shared` with other processes, work is claimed there too, which is slower.
    """

    def __init__(self, store: Store, executor: Executor, *, shared: bool) -> None:
        self.store, self._executor, self._shared = store, executor, shared
        self._lock = threading.Lock()
        self._turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._recent: dict[Path, Any] = {}
        self._failures: dict[Path, Unmeasurable] = {}

    def obtain(
        self, work: LoggedWork, read: Callable[[], Result], enough: Callable[[Result], bool]
    ) -> Result:
        """What `read` gives once it is `enough`."""
        log = work.log(self.store)
        with self._lock:
            turn = self._turns[log]
        with turn:
            if (found := self._recent.get(log)) is not None and enough(found):
                return found  # type: ignore[no-any-return]
            # Taking the claim first also keeps an exam from starting while its trial still runs.
            with self.store.claim(log) if self._shared else nullcontext():
                if not enough(found := read()):
                    self._run(work, log)
                    found = read()
        with self._lock:
            self._recent[log] = found
            if len(self._recent) > _REMEMBERED * self._executor.width:
                del self._recent[next(iter(self._recent))]
        return found

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function that waits for jobs, to enough items at once to keep them busy."""
        if len(items) < 2:
            return [function(item) for item in items]
        # One more, so that the next piece of work is claimed by the time a job is free.
        with ThreadPoolExecutor(self._executor.width + 1) as threads:
            try:
                return list(threads.map(function, items))
            except KeyboardInterrupt:
                self._executor.close()
                raise

    def _run(self, work: LoggedWork, log: Path) -> None:
        # Work that failed would fail again for the next check, and the calls cost money.
        if log not in self._failures:
            try:
                return self._executor.run(work, self.store)
            except Unmeasurable as error:
                self._failures[log] = error
        raise self._failures[log].with_traceback(None)
