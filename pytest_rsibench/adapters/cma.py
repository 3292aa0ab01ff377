"""CMA-ES, from the pycma package, as a system."""

import copy
import math
import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.contract.errors import InputError, show

try:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Could not import matplotlib")
        import cma
except ModuleNotFoundError as error:
    if error.name != "cma":
        raise
    raise InputError(
        "The CMA-ES adapter needs pycma. Install pytest-rsibench with its `cma` extra."
    ) from None

__all__ = ["CMAES"]

_OPTIONS = {
    "verbose": -9,
    # pycma seeds from the clock if the seed is 0, so turn its seeding off and pass `randn`.
    "seed": math.nan,
    # These would keep what they learn outside the parts of the state.
    "CMA_mirrors": 0,
    "conditioncov_alleviate": False,
}


class CMAES:
    """Searches for the vector that scores best, and answers with its distribution's mean.

    With `adapt=False` the step size and the covariance keep their first values: the control.
    """

    levels: Mapping[str, int] = MappingProxyType({"step_size": 1, "covariance": 1})

    def __init__(
        self,
        x0: ArrayLike,
        sigma0: float,
        *,
        seed: int,
        adapt: bool = True,
        popsize: int | None = None,
    ) -> None:
        mean = np.array(x0, dtype=float)
        if mean.ndim != 1 or mean.size < 2 or not np.isfinite(mean).all():
            raise InputError(f"x0 is {show(x0)}. Give a list of two or more finite numbers.")
        if not isinstance(sigma0, int | float | np.number) or not 0 < sigma0 < math.inf:
            raise InputError(f"sigma0 is {show(sigma0)}. Give a step size above 0.")
        if popsize is not None and (not isinstance(popsize, int | np.integer) or popsize < 3):
            raise InputError(f"popsize is {show(popsize)}. Give a whole number of 3 or more.")
        self._sigma0, self._adapt, self._popsize = float(sigma0), adapt, popsize
        self._seed = seed
        # pycma starts a little off the identity, so that the eigenvalues differ.
        matrix = np.array(cma.CMAEvolutionStrategy(mean, sigma0, dict(_OPTIONS)).sm.C)
        self._state: dict[str, Any] = {
            "mean": mean,
            "generations": 0,
            "step_size": {"sigma": self._sigma0, "path": np.zeros(mean.size)},
            "covariance": {"matrix": matrix, "path": np.zeros(mean.size)},
        }

    def modify(self, practice: Practice) -> None:
        """Run whole generations only: a score kept for the next cycle could go stale."""
        strategy = self._strategy()
        generations = practice.remaining // strategy.popsize
        if not generations:
            raise InputError(
                f"A budget of {practice.remaining} is less than one generation of "
                f"{strategy.popsize}. Raise --rsi-budget, or lower popsize."
            )
        for index in range(generations):
            # Candidates are ranked against each other, so they all meet the same problem.
            problem = practice.problems[index % len(practice.problems)]
            self._random = np.random.default_rng([self._seed, self._state["generations"]])
            candidates = strategy.ask()
            losses = [-practice.score(problem, np.array(x)) for x in candidates]
            if min(losses) < max(losses):
                strategy.tell(candidates, losses)
                self._keep(strategy)
            else:
                # Equal scores give no ranking. Raise the step size, so that a converged search can
                # still follow a shift.
                step = self._state["step_size"]
                step["sigma"] = max(step["sigma"], min(2 * step["sigma"], self._sigma0))
                strategy.sigma = step["sigma"]
            self._state["generations"] += 1

    def solve(self, problem: Problem) -> NDArray[np.float64]:
        return np.array(self._state["mean"])

    def get_state(self) -> dict[str, Any]:
        return copy.deepcopy(self._state)

    def set_state(self, state: dict[str, Any]) -> None:
        self._state = copy.deepcopy(state)

    def _strategy(self) -> Any:
        """A strategy made from the state alone. A pickled one could not be split into parts."""
        state = self.get_state()
        options: dict[str, Any] = {
            **_OPTIONS,
            "randn": lambda *shape: self._random.standard_normal(shape),
            "CMA_on": int(self._adapt),
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA if self._adapt else False,
        }
        if self._popsize:
            options["popsize"] = self._popsize
        strategy = cma.CMAEvolutionStrategy(state["mean"], state["step_size"]["sigma"], options)
        strategy.countiter = state["generations"]
        # pycma makes these only in generation 0. Neither steers the search.
        strategy.mean_old = np.array(strategy.mean)
        strategy.timer = cma.utilities.utils.ElapsedWCTime()
        if self._adapt:
            strategy.adapt_sigma.initialize(strategy)
            strategy.adapt_sigma.ps = state["step_size"]["path"]
            strategy.pc = state["covariance"]["path"]
            strategy.sm.C = state["covariance"]["matrix"]
            strategy.sm.update_now(-1)
        return strategy

    def _keep(self, strategy: Any) -> None:
        self._state["mean"] = np.array(strategy.mean)
        if self._adapt:
            path = np.array(strategy.adapt_sigma.ps)
            self._state["step_size"] = {"sigma": float(strategy.sigma), "path": path}
            self._state["covariance"] = {
                "matrix": np.array(strategy.sm.C),
                "path": np.array(strategy.pc),
            }
