"""Showing that long work is moving: a status line on a terminal, and plain lines elsewhere."""

import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import msgspec

from pytest_rsibench.reports.costs import amounts
from pytest_rsibench.store.costs import CostTally
from pytest_rsibench.store.store import Store, whole_lines

ON_TERMINAL = 1.0
ELSEWHERE = 30.0
"""Seconds between updates."""

# Draw on the line below the cursor, scrolling first if there is none, and go back.
_DRAW = "\x1bD\x1b[A\x1b7\x1b[B\r{}\x1b[K\x1b8"


class _Event(msgspec.Struct):
    event: str
    cycles: int = 0
    retries: int = 0


class Progress:
    """Follows the event log, which every job writes to, under xdist and on a cluster too."""

    def __init__(
        self, store: Store, trials: int, cycles: int, checked: Callable[[], float]
    ) -> None:
        self._trials, self._cycles, self._checked = trials, cycles, checked
        self._events, self._costs = store.events.path, CostTally(store)
        self._spent = ""
        self._read = 0
        self._done: Counter[str] = Counter()
        self._screen = threading.RLock()
        self._drawn = False
        self._out: TextIO

    @contextmanager
    def shown(self, out: TextIO) -> Iterator[None]:
        """Show progress from a thread, for as long as the block runs."""
        self._out, stopping = out, threading.Event()
        thread = threading.Thread(target=self._follow, args=[stopping], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            with self.cleared():
                pass

    def _follow(self, stopping: threading.Event) -> None:
        live = self._out.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        self._catch_up()
        started, resumed = time.monotonic(), self._done["cycles"]
        while not stopping.wait(ON_TERMINAL if live else ELSEWHERE):
            self._catch_up()
            # Fewer cycles than planned may be needed, and exams take time too.
            trained = (self._done["cycles"] - resumed) / max(self._cycles - resumed, 1)
            share = trained if resumed else max(trained, self._checked())
            line = self._line(time.monotonic() - started, share)
            with self._screen, suppress(OSError):
                width = shutil.get_terminal_size().columns - 1
                self._out.write(_DRAW.format(line[:width]) if live else f"\n{line}\n")
                self._out.flush()
                self._drawn = live

    def _line(self, elapsed: float, share: float) -> str:
        done = self._done
        left = f", about {duration(elapsed * (1 - share) / share)} left" if 0 < share < 1 else ""
        retries = f", {done['retries']} retries" if done["retries"] else ""
        return (
            f"rsibench: {min(done['trial'], self._trials)}/{self._trials} trials, "
            f"{min(done['cycles'], self._cycles)}/{self._cycles} cycles, {done['exam']} exams"
            f"{self._spent and ', '}{self._spent}{retries}{left}"
        )

    def _catch_up(self) -> None:
        with suppress(OSError):
            self._spent = amounts(self._costs.total())
            for line in whole_lines(self._events, self._read).splitlines(keepends=True):
                self._read += len(line)
                with suppress(msgspec.DecodeError, ValueError):
                    event = msgspec.json.decode(line, type=_Event)
                    self._done.update({event.event: 1, "cycles": event.cycles})
                    self._done["retries"] += event.retries

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Take the status line off the screen while the block writes there."""
        with self._screen:
            if self._drawn:
                self._out.write("\x1b[J")
                self._out.flush()
                self._drawn = False
            yield


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
