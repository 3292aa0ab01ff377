"""Architecture search: design a small network, which is then really trained.

`problem.input` is the training set, a pair of arrays (points, labels). The answer is a design, as
in `pytest_rsibench.suites.networks`. It is trained on that set and scored by its accuracy on unseen
points. `problem.query(design)` trains one too, and gives its accuracy on a third set.

Each task is a pattern in the plane, turned at random for each problem. The shifted ones are finer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from pytest_rsibench.contract import Suite
from pytest_rsibench.suites._random import generator
from pytest_rsibench.suites.networks import Array, Design, Network, parse

_TRAINING, _VALIDATION, _TEST = slice(0, 80), slice(80, 144), slice(144, 272)


@dataclass(frozen=True)
class PatternTask:
    """Tell where `height` is above its median, so that the two classes are equally common."""

    name: str
    height: Callable[[Array, Array], Any]
    queries: ClassVar[int] = 2

    def generate(self, seed: int) -> tuple[tuple[Array, Array], int]:
        """Return (training set, seed). The seed gives the hidden sets and the first weights."""
        x, y = _points(self, seed)
        return (x[_TRAINING].copy(), y[_TRAINING].copy()), seed

    def query(self, design: object, expected: int) -> float:
        """The trained design's accuracy on the validation set."""
        return _accuracies(self, expected, parse(design))[0]

    def evaluate(self, answer: object, expected: int) -> float:
        """The trained design's accuracy on the test set."""
        return _accuracies(self, expected, parse(answer))[1]


def _points(task: PatternTask, seed: int) -> tuple[Array, Array]:
    rng = generator(task.name, seed)
    x = rng.uniform(-2, 2, (_TEST.stop, 2))
    turned = (x[:, 0] + 1j * x[:, 1]) * np.exp(2j * np.pi * rng.random())
    height = task.height(turned.real, turned.imag)
    return x, (height > np.median(height)).astype(np.float64)


@lru_cache(maxsize=1024)
def _accuracies(task: PatternTask, seed: int, design: Design) -> tuple[float, float]:
    """A network's validation and test accuracy.

    It is cached, since most answers were queries first.
    """
    x, y = _points(task, seed)
    network = Network(design, x.shape[1], generator(f"{task.name}/weights", seed))
    network.fit(x[_TRAINING], y[_TRAINING])
    right = (network.logits(x) > 0) == y
    return float(right[_VALIDATION].mean()), float(right[_TEST].mean())


suite = Suite(
    name="architectures-v1",
    train=[
        PatternTask("disc", np.hypot),
        PatternTask("quadrants", lambda u, v: u * v),
        PatternTask("wave", lambda u, v: v - np.sin(2 * u)),
    ],
    heldout=[
        PatternTask("ring", lambda u, v: np.abs(np.hypot(u, v) - 1.4)),
        PatternTask("petals", lambda u, v: np.sin(3 * np.arctan2(v, u))),
    ],
    shifted=[
        PatternTask("stripes", lambda u, v: np.sin(4 * u)),
        PatternTask("checks", lambda u, v: np.sin(2 * u) * np.sin(2 * v)),
    ],
    cycles=10,
    budget=12,
    problems=3,
)
