"""Makes a suite from a single objective, which measures optimization and not generalization.

The user's suite module calls `from_objective` when a job loads it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show

__all__ = ["from_objective"]

_Function = Callable[[NDArray[np.float64]], float]


@dataclass(frozen=True)
class _Objective:
    name: str
    function: _Function
    dimension: int
    ends: tuple[float, float]
    log: bool
    _is_objective = True  # So a gain counts, though training met the very same problem.

    def generate(self, seed: int) -> tuple[int, str]:
        # The name stands in for the expected answer, so that the overlap check can tell the splits
        # apart. The system never sees it.
        return self.dimension, self.name

    def evaluate(self, answer: Any, expected: str) -> float:
        point = np.array(answer, dtype=float)
        if point.shape != (self.dimension,) or not np.isfinite(point).all():
            raise ValueError(f"the answer must be {self.dimension} finite numbers")
        value = float(self.function(point))
        if math.isnan(value):
            return value
        worst, target = self.ends
        value = min(max(value, min(self.ends)), max(self.ends))
        if self.log:
            value, worst, target = map(math.log, (value, worst, target))
        return (value - worst) / (target - worst)


def from_objective(
    objective: _Function,
    *,
    name: str,
    dimension: int,
    worst: float,
    target: float,
    log: bool = False,
    shifted: _Function | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = 1,
) -> Suite:
    """A suite that trains and examines on one function of a vector.

    The score runs from 0 at `worst` to 1 at `target` and is flat beyond them. With `log`, each
    order of magnitude between them counts alike. `shifted` is a function to switch to.
    """
    if not callable(objective) or not (shifted is None or callable(shifted)):
        raise InputError(f"Suite {name!r}: objective and shifted must be functions of a vector.")
    if not isinstance(dimension, int | np.integer) or dimension < 1:
        raise InputError(f"Suite {name!r}: dimension is {show(dimension)}. Give 1 or more.")
    ends = (worst, target)
    if worst == target or not all(
        isinstance(end, int | float | np.number) and math.isfinite(end) for end in ends
    ):
        raise InputError(
            f"Suite {name!r}: worst and target are {ends}. Give two finite numbers that differ."
        )
    if log and min(ends) <= 0:
        raise InputError(
            f"Suite {name!r}: with log=True, worst and target must be above 0, not {ends}."
        )

    def tasks(task: str, function: _Function | None) -> list[_Objective]:
        return [] if function is None else [_Objective(task, function, dimension, ends, log)]

    return Suite(
        name,
        tasks("search", objective),
        tasks("objective", objective),
        shifted=tasks("shifted", shifted),
        cycles=cycles,
        budget=budget,
        problems=problems,
    )
