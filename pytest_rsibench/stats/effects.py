"""Effect sizes, for contrasts. Each is positive when the first sample is the higher."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from statistics import fmean, variance

from pytest_rsibench.stats.means import finite


def cohens_d(first: Iterable[float], second: Iterable[float]) -> float | None:
    """The difference of the means, in pooled standard deviations.

    None if a sample has fewer than two values, or if both are constant and differ.
    """
    a, b = finite(first), finite(second)
    if min(len(a), len(b)) < 2:
        return None
    pooled = ((len(a) - 1) * variance(a) + (len(b) - 1) * variance(b)) / (len(a) + len(b) - 2)
    if math.sqrt(pooled) <= 1e-12 * max(map(abs, a + b)):
        return 0.0 if math.isclose(a[0], b[0]) else None
    return (fmean(a) - fmean(b)) / math.sqrt(pooled)


def cliffs_delta(first: Iterable[float], second: Iterable[float]) -> float | None:
    """The share of pairs that the first sample wins, less the share it loses. None if empty."""
    a, b = finite(first), sorted(finite(second))
    if not a or not b:
        return None
    return sum(bisect_left(b, x) - (len(b) - bisect_right(b, x)) for x in a) / (len(a) * len(b))
