"""Weighted means, effect sizes, Pareto fronts and hypervolume, for the record and for users.

A mean of no scores is None. An effect size is positive when the first sample is the higher. Every
objective of a front is maximised, so negate a cost.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import ge
from statistics import fmean, variance

FLOOR = 1e-10

Weights = Iterable[float] | None


def harmonic_mean(scores: Iterable[float], weights: Weights = None) -> float | None:
    """The composite's mean, with each score floored at 1e-10. The weakest score dominates."""
    pairs = _weighted(scores, weights)
    return 1 / math.fsum(share / max(score, FLOOR) for score, share in pairs) if pairs else None


def geometric_mean(scores: Iterable[float], weights: Weights = None) -> float | None:
    """The weighted geometric mean, with each score floored at 1e-10."""
    logs = arithmetic_mean((math.log(max(score, FLOOR)) for score in finite(scores)), weights)
    return None if logs is None else math.exp(logs)


def arithmetic_mean(scores: Iterable[float], weights: Weights = None) -> float | None:
    """The weighted arithmetic mean, in which a strong score can hide a weak one."""
    pairs = _weighted(scores, weights)
    return math.fsum(score * share for score, share in pairs) if pairs else None


def finite(values: Iterable[float]) -> list[float]:
    """The values as floats. Raises ValueError for NaN or infinity."""
    floats = [float(value) for value in values]
    for value in floats:
        if not math.isfinite(value):
            raise ValueError(f"Every value must be finite, not {value}.")
    return floats


def _weighted(scores: Iterable[float], weights: Weights) -> list[tuple[float, float]]:
    """Each score with its share of the weight."""
    scores = finite(scores)
    weights = [1.0] * len(scores) if weights is None else finite(weights)
    if len(weights) != len(scores) or min(weights, default=1) <= 0:
        raise ValueError(f"Give one positive weight for each of {len(scores)} scores: {weights}.")
    total = math.fsum(weights)
    return [(score, weight / total) for score, weight in zip(scores, weights, strict=True)]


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


def pareto_front(points: Iterable[Iterable[float]]) -> list[int]:
    """The indices of the points that no other dominates. Equal points are all kept."""
    rows = _rows(points)
    front: set[tuple[float, ...]] = set()
    # In this order, whatever dominates a point comes before it.
    for row in sorted(set(rows), reverse=True):
        if not any(all(map(ge, other, row)) for other in front):
            front.add(row)
    return [index for index, row in enumerate(rows) if row in front]


def hypervolume(points: Iterable[Iterable[float]], reference: Iterable[float]) -> float:
    """The exact volume between the points and `reference`; 0 if no point lies beyond it."""
    import numpy as np

    try:
        import moocore
    except ImportError:
        raise ImportError(
            "hypervolume needs moocore. Install pytest-rsibench with its `pareto` extra."
        ) from None
    rows = np.array(_rows([reference, *points]))
    gains = rows[1:] - rows[0]
    gains = gains[(gains > 0).all(axis=1)]
    if gains.size == 0 or gains.shape[1] == 1:
        return float(gains.max(initial=0.0))
    return float(moocore.hypervolume(-gains, ref=np.zeros(gains.shape[1])))


def _rows(points: Iterable[Iterable[float]]) -> list[tuple[float, ...]]:
    rows = [tuple(finite(point)) for point in points]
    lengths = {len(row) for row in rows}
    if len(lengths) > 1:
        raise ValueError(f"Every point needs the same number of objectives, not {sorted(lengths)}.")
    return rows
