"""Weighted means of scores, for the composite. Each returns None if there are no scores."""

import math
from collections.abc import Iterable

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
