"""Showing that long work is moving: a status line on a terminal, and plain lines elsewhere."""

import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import msgspec

from pytest_rsibench.experiment.time_left import TimeLeft
from pytest_rsibench.reports.costs import amounts
from pytest_rsibench.store.costs import CostTally
from pytest_rsibench.store.store import Store, whole_lines
from pytest_rsibench.store.timings import Lap

ON_TERMINAL = 1.0
ELSEWHERE = 30.0
"""Seconds between updates."""

# Draw on the line below the cursor, scrolling first if there is none, and go back.
_DRAW = "\x1bD\x1b[A\x1b7\x1b[B\r{}\x1b[K\x1b8"


class Progress:
    """Follows the event log, which every job writes to, under xdist and on a cluster too.

    `trials`, `cycles` and `solves` are the most that the run can need.
    """

    def __init__(self, store: Store, trials: int, cycles: int, solves: int) -> None:
        self._trials, self._cycles = trials, cycles
        self._time_left = TimeLeft(cycles, solves)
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
        with suppress(RuntimeError):  # A machine that is out of threads shows no progress.
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            if thread.is_alive():
                thread.join()
            with self.cleared():
                pass

    def _follow(self, stopping: threading.Event) -> None:
        live = self._out.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        while not stopping.wait(ON_TERMINAL if live else ELSEWHERE):
            line = self.line()
            with self._screen, suppress(OSError):
                width = shutil.get_terminal_size().columns - 1
                self._out.write(_DRAW.format(line[:width]) if live else f"\n{line}\n")
                self._out.flush()
                self._drawn = live

    def line(self) -> str:
        """The status line, as of the latest event."""
        self._catch_up()
        done = self._done
        parts = [
            f"{min(done['trials'], self._trials)}/{self._trials} trials" if self._trials else "",
            f"{min(done['cycles'], self._cycles)}/{self._cycles} cycles" if self._cycles else "",
            f"{done['solves']:,} solves",
            self._spent,
            f"{done['retries']} retries" if done["retries"] else "",
            self._time_left.describe(time.time()),
        ]
        return "rsibench: " + ", ".join(part for part in parts if part)

    def _catch_up(self) -> None:
        with suppress(OSError):
            self._spent = amounts(self._costs.total())
            for line in whole_lines(self._events, self._read).splitlines(keepends=True):
                self._read += len(line)
                with suppress(msgspec.DecodeError, ValueError):
                    self._add(msgspec.json.decode(line, type=Lap))

    def _add(self, lap: Lap) -> None:
        self._done.update(cycles=lap.cycles, solves=lap.solves, retries=lap.retries)
        if lap.event == "trial":
            self._done["trials"] += 1
        self._time_left.add(lap)

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Take the status line off the screen while the block writes there."""
        with self._screen:
            if self._drawn:
                self._out.write("\x1b[J")
                self._out.flush()
                self._drawn = False
            yield
