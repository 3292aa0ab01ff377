"""Designs of small networks, and how one is trained.

A design is `{"layers": [[8, "relu"], [4, "tanh"]], "rate": 0.03}`: each hidden layer's width and
activation, and Adam's learning rate. This is all that a system may know about the `architectures`
suite in advance.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract.errors import InputError, show

Array = NDArray[np.float64]

MAX_LAYERS = 3
MAX_WIDTH = 16
MIN_RATE, MAX_RATE = 0.001, 1.0
STEPS = 25
"""Full-batch steps of Adam. With the limits above, they bound what any answer costs to score."""

_ACTIVATIONS: Mapping[str, tuple[Callable[[Array], Array], Callable[[Array], Any]]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda z: z > 0),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "abs": (np.abs, np.sign),
    "sin": (np.sin, np.cos),
}
"""Each function, and its derivative."""
ACTIVATIONS = tuple(_ACTIVATIONS)


@dataclass(frozen=True)
class Design:
    """A design that is within the limits."""

    layers: tuple[tuple[int, str], ...]
    rate: float


def parse(value: object) -> Design:
    """The design that an answer or a query spells out. Raises ValueError if there is none."""
    if not isinstance(value, dict) or value.keys() != {"layers", "rate"}:
        raise InputError(
            f"A design is like {{'layers': [[8, 'relu']], 'rate': 0.03}}, not {show(value)}."
        )
    layers, rate = value["layers"], value["rate"]
    if not isinstance(layers, list | tuple) or len(layers) > MAX_LAYERS:
        raise InputError(f"The layers must be a list of at most {MAX_LAYERS}, not {show(layers)}.")
    if not _within(rate, Real, MIN_RATE, MAX_RATE):
        raise InputError(f"The rate must be from {MIN_RATE} to {MAX_RATE}, not {show(rate)}.")
    return Design(tuple(map(_layer, layers)), float(rate))


def _layer(layer: Any) -> tuple[int, str]:
    match layer:
        case [width, str(name)] if _within(width, Integral, 1, MAX_WIDTH) and name in ACTIVATIONS:
            return int(width), name
    raise InputError(
        f"A layer is a width from 1 to {MAX_WIDTH} and one of {', '.join(ACTIVATIONS)}, "
        f"not {show(layer)}."
    )


def _within(value: Any, kind: type, least: float, most: float) -> bool:
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    return is_number and bool(least <= value <= most)


class Network:
    """A binary classifier of a design, with random first weights."""

    def __init__(self, design: Design, features: int, rng: np.random.Generator) -> None:
        self._rate = design.rate
        self._activations = [_ACTIVATIONS[name] for _, name in design.layers]
        shapes = list(pairwise([features, *(width for width, _ in design.layers), 1]))
        # One vector, so that Adam updates it at once. Each layer is a view, its biases last.
        blocks = [rng.normal(0, n**-0.5, (n + 1) * m) for n, m in shapes]
        self.parameters = np.concatenate(blocks)
        views = np.split(self.parameters, np.cumsum([block.size for block in blocks])[:-1])
        layers = [view.reshape(-1, m) for view, (_, m) in zip(views, shapes, strict=True)]
        self._weights = [layer[:-1] for layer in layers]
        self._biases = [layer[-1] for layer in layers]

    def logits(self, x: Array) -> Array:
        """The log-odds of class 1 for each row."""
        return self._forward(x)[1][-1][:, 0]

    def gradient(self, x: Array, y: Array) -> Array:
        """The gradient of the mean cross-entropy, by backpropagation."""
        inputs, sums = self._forward(x)
        # The logistic function, written so that it cannot overflow.
        delta = (0.5 * np.tanh(0.5 * sums[-1]) + (0.5 - y[:, None])) / len(y)
        parts: list[Array] = []
        for i in reversed(range(len(inputs))):
            parts += [delta.sum(axis=0), inputs[i].T.dot(delta).ravel()]
            if i:
                delta = delta.dot(self._weights[i].T) * self._activations[i - 1][1](sums[i - 1])
        return np.concatenate(parts[::-1])

    def fit(self, x: Array, y: Array) -> None:
        """Take `STEPS` steps of Adam."""
        mean, square = np.zeros_like(self.parameters), np.zeros_like(self.parameters)
        for step in range(1, STEPS + 1):
            gradient = self.gradient(x, y)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            rate = self._rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            self.parameters -= rate * mean / (np.sqrt(square) + 1e-8)

    def _forward(self, x: Array) -> tuple[Sequence[Array], Sequence[Array]]:
        """What goes into each layer, and its weighted sums."""
        inputs, sums = [x], [x.dot(self._weights[0]) + self._biases[0]]
        for i, (activation, _) in enumerate(self._activations, 1):
            inputs.append(activation(sums[-1]))
            sums.append(inputs[-1].dot(self._weights[i]) + self._biases[i])
        return inputs, sums
