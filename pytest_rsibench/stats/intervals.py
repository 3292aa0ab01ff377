"""Student-t intervals over one value per seed, for the axes and the record."""

import math
from collections.abc import Sequence

from pytest_rsibench.stats.levels import current_alpha

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """The interval of the mean of one value per seed. None for a single seed."""
    return ratio_interval(values, [1.0] * len(values))


def ratio_interval(values: Sequence[float], out_of: Sequence[float]) -> Interval | None:
    """The interval of Σvalues / Σout_of, by the delta method. None for a single seed."""
    if len(values) < 2:
        return None
    total = math.fsum(out_of)
    ratio = math.fsum(values) / total
    residuals = [value - ratio * cap for value, cap in zip(values, out_of, strict=True)]
    margin = t_quantile(len(values) - 1) * standard_error(residuals) * len(values) / total
    return ratio - margin, ratio + margin


def standard_error(values: Sequence[float]) -> float:
    """The standard error of the mean. 0 for a single value."""
    count = len(values)
    mean = math.fsum(values) / count
    squares = math.fsum((value - mean) ** 2 for value in values)
    return math.sqrt(squares / (count - 1) / count) if count > 1 else 0.0


def t_quantile(freedom: float, alpha: float | None = None) -> float:
    """The value that Student's t exceeds in size with the probability `alpha`."""
    from scipy.special import stdtrit  # Slow to import, and only the end of a run needs it.

    return -float(stdtrit(freedom, (alpha or current_alpha()) / 2))
