"""Arithmetic helpers that the formulas share."""

import math

import numpy as np

EPSILON = 1e-10

Scored = tuple[float, dict[str, float | None]]


def logistic(x: float) -> float:
    # Unlike 1 / (1 + exp(-x)), this cannot overflow.
    return (1 + math.tanh(x / 2)) / 2


def magnitude(x: float) -> float:
    """|x|, but safe to divide by."""
    return max(abs(x), EPSILON)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def mean(values: list[float]) -> float:
    # Use NumPy to round as RSI-Bench does: dividing by EPSILON magnifies any difference.
    return float(np.mean(values)) if values else 0.0
