"""Has each piece of work done exactly once, whichever thread or xdist worker asks first.

It runs in the main process, or in an xdist worker. A worker that stops the run tells the others
through a file in the run's folder.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from pytest_rsibench.common.failures import (
    CapReached,
    LastingOutage,
    RunStopped,
    Unmeasurable,
    starting_threads,
)
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.job.main import LoggedWork
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store, storing, write_atomically

_POLL = 0.2
"""Seconds between two checks for another worker's stop."""

Item = TypeVar("Item")
Result = TypeVar("Result")

_REMEMBERED = 128
"""How many logs' contents are kept in memory, for each job."""


class Dispatcher:
    """Has work done unless the store shows that it has been.

    If the store is `shared` with other processes, work is claimed there too, which is slower.

    The first RunStopped ends the other jobs, and is raised again for all later work. A cap ends
    no job, since their calls in flight are paid for. It is raised once each has stopped by itself.
    """

    def __init__(self, store: Store, executor: Executor, *, shared: bool) -> None:
        self.store, self._executor, self._shared = store, executor, shared
        self._lock = threading.Lock()
        self._turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._recent: dict[Hashable, Any] = {}
        self.failures: dict[tuple[Path, str | None], Unmeasurable] = {}
        """The work that has failed, by its log and by the step that failed."""
        self._stopped: RunStopped | None = None
        self._running = 0
        self._work_ended = threading.Condition(self._lock)

    @property
    def has_one_job(self) -> bool:
        return self._executor.width <= 1 and not self._shared

    def obtain(
        self,
        key: Hashable,
        read: Callable[[], Result],
        missing: Callable[[Result], LoggedWork | None],
        locks: Collection[Path] = (),
    ) -> Result:
        """What `read` gives, once `missing` finds no more work to be done.

        What was read is remembered under `key`, which is usually the path of the log and its lock.
        Work on several logs names its `locks`, and is done while nothing else holds any of them.
        """
        # Everyone takes locks in the same order, so no two can wait for each other.
        paths = sorted(set(locks)) or [cast(Path, key)]
        with self._lock:
            turns = [self._turns[path] for path in paths]
        with ExitStack() as held:
            for turn in turns:
                held.enter_context(turn)
            known = self._recent.get(key)
            if known is not None and not missing(known):
                return known  # type: ignore[no-any-return]
            if self._shared:
                # Taking the claims first also keeps an exam from starting while its trial runs.
                for path in paths:
                    held.enter_context(self.store.claim(path))
            done: list[LoggedWork] = []
            found = read()
            work = missing(found)
            while work:
                self._run(work, done)
                found = read()
                work = missing(found)
        with self._lock:
            self._recent[key] = found
            if len(self._recent) > _REMEMBERED * max(self._executor.width, 1):
                del self._recent[next(iter(self._recent))]
        return found

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function that waits for jobs, to enough items at once to keep them busy."""
        if len(items) < 2 or not self._executor.width:
            return [function(item) for item in items]
        # One more, so that the next piece of work is claimed by the time a job is free.
        with starting_threads(), ThreadPoolExecutor(self._executor.width + 1) as threads:
            try:
                return list(threads.map(function, items))
            except KeyboardInterrupt:
                self._executor.close()
                raise

    def share_out(self, function: Callable[[Item], object], items: Mapping[str, Item]) -> None:
        """As `map`, for named items that every xdist worker needs done.

        Taking them in the same order, the workers would only wait for one another. So each first
        does those that no other has taken, and then waits for the rest.
        """

        def do_unless_taken(name: str) -> None:
            if self._take(name):
                function(items[name])

        if self._shared:
            self.map(do_unless_taken, list(items))
        self.map(function, list(items.values()))

    def _take(self, name: str) -> bool:
        """Say whether this worker is the first to ask for the name."""
        marker = self.store.stop_marker.with_name(f"taken-{digest(name.encode())}")
        with storing(marker):
            marker.parent.mkdir(exist_ok=True)
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return False
        return True

    def _run(self, work: LoggedWork, done: list[LoggedWork]) -> None:
        """Do the work and add it to `done`, or note its failure, which the next call raises."""
        if self._shared:
            stop = announced(self.store)
            if stop:
                self._stop(stop)
        self._raise_if_stopped()
        # A step that failed would fail again for the next check, and the calls cost money.
        steps = work.next_steps(self.store)
        for step in steps:
            if step in self.failures:
                raise self.failures[step].with_traceback(None)
        log, _ = steps[0]
        try:
            if work in done:
                raise Unmeasurable(
                    f"{log} is damaged: its work was done, and it still lacks the results. "
                    "Delete that file, and --rsi-resume will do its work again."
                )
            with (
                self._counted(),
                watching(self.store, self._stop) if self._shared else nullcontext(),
            ):
                self._executor.run(work, self.store)
            done.append(work)
        except Exception as error:
            if isinstance(error, RunStopped):
                self._stop(error)
            self._raise_if_stopped()  # A job that the stop ended has not failed.
            if not isinstance(error, Unmeasurable):
                raise
            self.failures |= dict.fromkeys(work.next_steps(self.store), error)

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._lock:
            self._running += 1
        try:
            yield
        finally:
            with self._work_ended:
                self._running -= 1
                self._work_ended.notify_all()

    def _stop(self, stop: RunStopped) -> None:
        with self._lock:
            if self._stopped and not isinstance(self._stopped, CapReached):
                return
            self._stopped = stop
        if isinstance(stop, CapReached):
            return  # Every other job, in any xdist worker, is refused its next call too.
        if self._shared:
            _announce(self.store, stop)
        self._executor.close()

    def _raise_if_stopped(self) -> None:
        if isinstance(self._stopped, CapReached):
            # The caller that catches CapReached ends the jobs, so their paid calls finish first.
            with self._work_ended:
                self._work_ended.wait_for(lambda: not self._running)
        if self._stopped:
            # A new one for each thread, since raising an exception alters it.
            raise type(self._stopped)(*self._stopped.args) from None


def _announce(store: Store, stop: RunStopped) -> None:
    """Tell the other xdist workers that the run has stopped. The first reason is kept."""
    # On a full disk the others will soon fail by themselves.
    with suppress(OSError):
        if not store.stop_marker.exists():
            content = [isinstance(stop, LastingOutage), str(stop)]
            write_atomically(store.stop_marker, msgspec.json.encode(content))


def announced(store: Store) -> RunStopped | None:
    with suppress(OSError, msgspec.DecodeError):
        is_outage, why = msgspec.json.decode(store.stop_marker.read_bytes(), type=tuple[bool, str])
        return LastingOutage(why) if is_outage else RunStopped(why)
    return None


@contextmanager
def watching(store: Store, on_stop: Callable[[RunStopped], None]) -> Iterator[None]:
    """Call `on_stop` from a thread, if a stop is announced while the block runs."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(_POLL):
            stop = announced(store)
            if stop:
                on_stop(stop)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
