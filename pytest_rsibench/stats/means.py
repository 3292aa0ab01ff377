"""Weighted means of scores."""

import math
from collections.abc import Iterable

FLOOR = 1e-10


def harmonic_mean(scores: Iterable[float], weights: Iterable[float] | None = None) -> float:
    """The weighted harmonic mean, each score floored at 1e-10. The weakest score dominates."""
    pairs = _weighted(scores, weights)
    return 1 / math.fsum(weight / max(score, FLOOR) for score, weight in pairs)


def _weighted(
    scores: Iterable[float], weights: Iterable[float] | None
) -> list[tuple[float, float]]:
    """Each score with its share of the weight."""
    scores = finite(scores)
    weights = [1.0] * len(scores) if weights is None else finite(weights)
    if not scores:
        raise ValueError("There is no mean of no scores.")
    if len(weights) != len(scores) or min(weights) <= 0:
        raise ValueError(f"Give one positive weight for each of {len(scores)} scores: {weights}.")
    total = math.fsum(weights)
    return [(score, weight / total) for score, weight in zip(scores, weights, strict=True)]


def finite(values: Iterable[float]) -> list[float]:
    """The values as floats. Raises ValueError for NaN or infinity."""
    floats = [float(value) for value in values]
    for value in floats:
        if not math.isfinite(value):
            raise ValueError(f"Every value must be finite, not {value}.")
    return floats
