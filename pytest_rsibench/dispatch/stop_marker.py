"""Tells the other xdist workers that the run has stopped, through a file in the run's folder."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from pytest_rsibench.contract.failures import LastingOutage, RunStopped
from pytest_rsibench.store.store import Store, write_atomically

_POLL = 0.2


def announce(store: Store, stop: RunStopped) -> None:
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
            if stop := announced(store):
                on_stop(stop)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
