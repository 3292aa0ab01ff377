"""A linear classifier that chooses its own features, and how much of the past to trust."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract import Practice, Problem

_Array = NDArray[np.float64]
_Pair = tuple[int, int]

_WINDOWS = (3, 6, 12, 24)
"""How many of the latest problems a model can be fitted to."""
_BATCH = 6
"""Problems between updates, so that one long cycle teaches as much as many short ones."""
_CHECKED = 3
"""The latest problems, on which a choice is judged after fitting to those before."""
_MARGIN = 0.95
"""A new product must cut the error to this share, since one of many would win by chance."""


class DriftLearner:
    """Fits ridge regression to its latest labelled problems, and validates on the very latest.

    `memory` holds those problems. `strategy` says how many to fit to, and whether to standardize
    each one's features. `products` are the pairs of features that it has learned to multiply.
    """

    suite = "drift"
    levels: ClassVar[Mapping[str, int]] = {"memory": 0, "strategy": 1, "products": 3}

    def __init__(self) -> None:
        # Shape (problems, points, features + 1). The last column is the label, -1 or 1.
        self.memory: _Array = np.empty((0, 0, 0))
        self.strategy = (max(_WINDOWS), False)
        self.products: tuple[_Pair, ...] = ()

    def modify(self, practice: Practice) -> None:
        """Get labels while the budget lasts, and choose strategy and products after each batch."""
        problems = practice.problems[: practice.remaining]
        for start in range(0, len(problems), _BATCH):
            labelled = [
                np.column_stack([problem.input, 2 * np.array(practice.expected(problem)) - 1])
                for problem in problems[start : start + _BATCH]
            ]
            self.memory = np.array([*self.memory, *labelled][-max(_WINDOWS) - _CHECKED :])
            if len(self.memory) > _CHECKED:
                self._reconsider()

    def solve(self, problem: Problem) -> list[int]:
        """A label for each point: all 0, until it has seen some."""
        if not len(self.memory):
            return [0] * len(problem.input)
        values = _predict(self.memory, problem.input[None], self.strategy, self.products)
        return [int(value > 0) for value in values]

    def get_state(self) -> dict[str, Any]:
        """The three parts."""
        return {"memory": self.memory.copy(), "strategy": self.strategy, "products": self.products}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take the three parts, which need not come from the same cycle."""
        self.memory = np.array(state["memory"])
        self.strategy, self.products = state["strategy"], state["products"]

    def _reconsider(self) -> None:
        strategies = product(sorted(_WINDOWS, reverse=True), (False, True))
        self.strategy = min(strategies, key=lambda strategy: self._error(strategy, self.products))
        pairs = combinations(range(self.memory.shape[-1] - 1), 2)
        grown = [(*self.products, pair) for pair in pairs if pair not in self.products]
        best = min(grown, key=lambda more: self._error(self.strategy, more), default=self.products)
        if self._error(self.strategy, best) < _MARGIN * self._error(self.strategy, self.products):
            self.products = best

    def _error(self, strategy: tuple[int, bool], products: Sequence[_Pair]) -> float:
        past, latest = self.memory[:-_CHECKED], self.memory[-_CHECKED:]
        values = _predict(past, latest[..., :-1], strategy, products)
        return float(np.mean((values.clip(-1, 1) - latest[..., -1].ravel()) ** 2))


def _predict(
    labelled: _Array, points: _Array, strategy: tuple[int, bool], products: Sequence[_Pair]
) -> _Array:
    window, standardize = strategy
    x = _features(labelled[-window:, :, :-1], standardize, products)
    y = labelled[-window:, :, -1].ravel()
    weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    return np.asarray(_features(points, standardize, products) @ weights)


def _features(problems: _Array, standardize: bool, products: Sequence[_Pair]) -> _Array:
    if standardize:
        centred = problems - problems.mean(axis=1, keepdims=True)
        problems = centred / (centred.std(axis=1, keepdims=True) + 1e-9)
    x = problems.reshape(-1, problems.shape[-1])
    return np.column_stack([x, *(x[:, i] * x[:, j] for i, j in products), np.ones(len(x))])
