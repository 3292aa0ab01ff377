"""Classifies the trend of a curve of scores. `axes.itq` reports it as the metric `phase`."""

import math
from collections import deque
from collections.abc import Iterable
from statistics import fmean

from pytest_rsibench.stats.descriptive import FLOOR, finite


class Convergence:
    """Follows a stream of scores in constant memory, and names its phase as RSI-Bench does."""

    def __init__(self, values: Iterable[float] = (), window_size: int = 50) -> None:
        if window_size < 3:
            raise ValueError(f"window_size must be 3 or more, not {window_size}.")
        self._window: deque[float] = deque(maxlen=window_size)
        self._count, self._mean, self._squares = 0, 0.0, 0.0
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        (value,) = finite([value])
        self._window.append(value)
        # Welford's update.
        self._count += 1
        step = value - self._mean
        self._mean += step / self._count
        self._squares += step * (value - self._mean)

    @property
    def trend(self) -> float:
        """The relative change in the mean, from the window's older half to its last ten values.

        It is 0 for fewer than three values.
        """
        window = list(self._window)
        if len(window) < 3:
            return 0.0
        older = fmean(window[: len(window) // 2])
        return (fmean(window[-10:]) - older) / max(abs(older), FLOOR)

    @property
    def volatility(self) -> float:
        """The standard deviation of all values over their mean. 0 for fewer than two values."""
        if self._count < 2:
            return 0.0
        return math.sqrt(self._squares / (self._count - 1)) / max(abs(self._mean), FLOOR)

    @property
    def phase(self) -> str:
        """improving, degrading, exploring or converged."""
        if abs(self.trend) > 0.01:
            return "improving" if self.trend > 0 else "degrading"
        return "exploring" if self.volatility > 0.05 else "converged"
