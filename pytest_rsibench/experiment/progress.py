"""Shows that long work is moving: a status line on a terminal, and plain lines elsewhere.

It runs in the main process. For the time that is left, cycles and solves each have their own rate,
since they can differ in length by a factor of thousands and a run does not mix them evenly. The
work that is left, at those rates, is shared among the jobs. Between two events the estimate counts
down, so that it does not climb during a long cycle and drop at its end.
"""

import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TextIO

import msgspec

from pytest_rsibench.reports.text import amounts
from pytest_rsibench.store.events import CostTally, Lap
from pytest_rsibench.store.store import Store, whole_lines

ON_TERMINAL = 1.0
ELSEWHERE = 30.0
"""Seconds between updates."""

# Draw on the line below the cursor, scrolling first if there is none, and go back.
_DRAW = "\x1bD\x1b[A\x1b7\x1b[B\r{}\x1b[K\x1b8"


class ProgressLine:
    """Follows the event log, which every job writes to, under xdist and on a cluster too.

    `trials`, `cycles` and `solves` are the most that the run can need.
    """

    def __init__(self, store: Store, trials: int, cycles: int, solves: int) -> None:
        self._trials, self._cycles = trials, cycles
        self._time_left = _TimeLeft(cycles, solves)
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


@dataclass
class _Work:
    """One kind of work: cycles, or solves."""

    planned: int
    done: int = 0
    timed: int = 0
    """Those that were done since the run was last resumed, and `seconds` the time they took."""
    seconds: float = 0.0

    @property
    def left(self) -> int:
        return max(self.planned - self.done, 0)

    @property
    def seconds_left(self) -> float | None:
        """The time that this work still needs, or None if none of it has been timed yet."""
        if not self.left:
            return 0.0
        return self.left * self.seconds / self.timed if self.timed else None


class _TimeLeft:
    def __init__(self, cycles: int, solves: int) -> None:
        self._cycles, self._solves = _Work(cycles), _Work(solves)
        self._jobs = 0
        self._last_lap_at = 0.0
        self._last_lap_took = 0.0

    def add(self, lap: Lap) -> None:
        if lap.event == "start":  # A resumed run may have other jobs, on another machine.
            self._jobs = 0
            for work in (self._cycles, self._solves):
                work.timed, work.seconds = 0, 0.0
        if lap.event == "job":
            self._jobs += 1
        for work, count in ((self._cycles, lap.cycles), (self._solves, lap.solves)):
            if count:
                work.done += count
                work.timed += count
                work.seconds += lap.seconds
                self._last_lap_at, self._last_lap_took = lap.time, lap.seconds

    def describe(self, now: float) -> str:
        """Such as "about 4 min left". It is empty until there is something to go by."""
        training, exams = self._cycles.seconds_left, self._solves.seconds_left
        if training is None or not (training or exams):
            return ""
        under_way = min(max(now - self._last_lap_at, 0.0), self._last_lap_took)
        seconds = max((training + (exams or 0.0)) / max(self._jobs, 1) - under_way, 1)
        if exams is None:
            return f"about {duration(seconds)} of training left"
        return f"about {duration(seconds)} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
