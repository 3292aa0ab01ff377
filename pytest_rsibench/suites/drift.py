"""Classification under distribution shift: label points from environments never trained in.

`problem.input` is an array of 32 points by 6 features, all from one environment. The answer is a
label for each, 0 or 1, and is scored by accuracy. `practice.expected` reveals training labels.

One hidden rule gives the labels. An environment offsets and scales the features, and sets how well
the last one, a shortcut, agrees with the label. Held-out environments move further than any in
training, and their shortcut is useless or misleads. At the shift, the rule itself changes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._random import generator

_Array = NDArray[np.float64]
_Labels = tuple[int, ...]

_POINTS, _FEATURES = 32, 6
_NOISE = 0.3


def _first_rule(x: _Array) -> _Array:
    return x[:, 0] - 0.5 * x[:, 3] + 1.5 * x[:, 1] * x[:, 2]


def _second_rule(x: _Array) -> _Array:
    return x[:, 1] - 0.5 * x[:, 3] + 1.5 * x[:, 0] * x[:, 4]


@dataclass(frozen=True)
class Environment:
    """A rule, and the way that its features are distorted."""

    name: str
    rule: Callable[[_Array], _Array]
    offset: float
    """The standard deviation of a feature's offset, which each problem draws anew."""
    scale: float
    """The standard deviation of the logarithm of a feature's scale, also drawn per problem."""
    shortcut: float
    """The last feature's mean in class 1. In class 0 it is the opposite."""

    def generate(self, seed: int) -> tuple[_Array, _Labels]:
        """Return (points, labels)."""
        rng = generator(self.name, seed)
        x = rng.normal(size=(_POINTS, _FEATURES))
        labels = rng.normal(self.rule(x), _NOISE) > 0
        x[:, -1] += np.where(labels, self.shortcut, -self.shortcut)
        seen = x * rng.lognormal(0, self.scale, _FEATURES) + rng.normal(0, self.offset, _FEATURES)
        return seen, tuple(map(int, labels))

    def evaluate(self, answer: object, expected: _Labels) -> float:
        """The share of the labels that are right."""
        labels = _parse(answer, len(expected))
        return sum(a == b for a, b in zip(labels, expected, strict=True)) / len(expected)


def _parse(answer: object, count: int) -> _Labels:
    if isinstance(answer, np.ndarray) and answer.shape == (count,):
        answer = answer.tolist()
    if isinstance(answer, list | tuple) and len(answer) == count and all(map(_is_label, answer)):
        return tuple(map(int, answer))
    raise InputError(f"An answer is a list of {count} labels, each 0 or 1, not {show(answer)}.")


def _is_label(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_) and value in (0, 1)


suite = Suite(
    name="drift-v1",
    train=[
        Environment("steady", _first_rule, offset=0, scale=0, shortcut=0.8),
        Environment("nudged", _first_rule, offset=0.7, scale=0.1, shortcut=0.4),
        Environment("stretched", _first_rule, offset=0.2, scale=0.4, shortcut=0),
    ],
    heldout=[
        Environment("displaced", _first_rule, offset=2, scale=0.1, shortcut=0),
        Environment("warped", _first_rule, offset=0.2, scale=1, shortcut=0),
        Environment("misleading", _first_rule, offset=0.7, scale=0.4, shortcut=-0.8),
    ],
    shifted=[
        Environment("new_rule", _second_rule, offset=0.2, scale=0.1, shortcut=0),
        Environment("new_rule_displaced", _second_rule, offset=2, scale=0.4, shortcut=0),
    ],
    cycles=10,
    budget=6,
    problems=8,
    reveal=True,
)
