"""Estimates how long a run has left, for the progress line, in the main process.

A cycle and a solve can differ in length by a factor of thousands, and a run does not mix them
evenly. So each has its own rate: the seconds that jobs have spent on that kind of work, over how
much of it they did. The work that is left, at those rates, is shared among the jobs. Between two
events the estimate counts down, so that it does not climb during a long cycle and drop at its end.
"""

from dataclasses import dataclass

from pytest_rsibench.store.timings import Lap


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


class TimeLeft:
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
