"""Regression on raw readings: predict a machine's output from its sensors and dials.

`problem.input` is an array of 32 points by 10 inputs. The answer is the output at each point, and
scores 1 - RMS error / standard deviation. `practice.expected` reveals training outputs.

The first six inputs are sensors. They are correlated, off centre and in different units, and the
output has three hidden nonlinear terms. Held-out conditions go beyond those of training. At the
shift, the law that links the sensors to the output changes.

The last four inputs are dials, which rest at 0 in every split. A goal is the index of one: its
problems turn that dial while the machine is idle. Nothing else can teach what a dial does.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._random import generator

_Array = NDArray[np.float64]

_POINTS, _SENSORS = 32, 6
_UNITS = np.array([0.5, 3, 1, 2, 0.3, 1, 1, 0.5, 2, 1])
_DIALS = {6: (2.0, 0.0), 7: (-1.5, 0.0), 8: (1.5, 0.5), 9: (-2.0, 0.5)}
"""Each dial's linear and quadratic effect."""
_CORRELATION = 0.3
_NOISE = 0.2


# Both laws give 0 for an idle machine, so what a goal teaches is true before and after the shift.
def _first_law(u: _Array) -> _Array:
    linear = u[:, :_SENSORS] @ [1.5, -1.0, 0.5, 1.0, -1.5, 0.5]
    return np.asarray(linear + u[:, 0] * u[:, 2] - 0.6 * u[:, 5] ** 2 + 1.5 * np.abs(u[:, 3]))


def _second_law(u: _Array) -> _Array:
    linear = u[:, :_SENSORS] @ [-1.0, 0.5, 1.5, -1.0, 1.5, 0.5]
    return np.asarray(linear + u[:, 0] * u[:, 2] - u[:, 3] * u[:, 4] + 1.5 * np.abs(u[:, 1]))


class _Regression:
    worst, best = 1.0, 0.0

    def evaluate(self, answer: object, expected: _Array) -> float:
        """The RMS error, over that of always answering the mean."""
        with np.errstate(over="ignore"):
            errors = (_parse(answer, len(expected)) - expected) ** 2
            return float(np.sqrt(errors.mean()) / expected.std())


@dataclass(frozen=True)
class Condition(_Regression):
    """The machine at work under one law, with its dials at rest."""

    name: str
    law: Callable[[_Array], _Array]
    load: float
    """The mean of each sensor, in its own unit."""
    spread: float
    """The standard deviation of each sensor, in its own unit."""

    def generate(self, seed: int) -> tuple[_Array, _Array]:
        """Return (points, outputs)."""
        rng = generator(self.name, seed)
        shared = rng.normal(0, np.sqrt(_CORRELATION), (_POINTS, 1))
        own = rng.normal(0, np.sqrt(1 - _CORRELATION), (_POINTS, _SENSORS))
        u = np.zeros((_POINTS, len(_UNITS)))
        u[:, :_SENSORS] = self.load + self.spread * (shared + own)
        return u * _UNITS, rng.normal(self.law(u), _NOISE)


@dataclass(frozen=True)
class Dial(_Regression):
    """The machine idle, with one dial turned."""

    name: str
    index: int

    def generate(self, seed: int) -> tuple[_Array, _Array]:
        """Return (points, outputs)."""
        rng = generator(self.name, seed)
        u = np.zeros((_POINTS, len(_UNITS)))
        turned = u[:, self.index] = rng.normal(size=_POINTS)
        linear, quadratic = _DIALS[self.index]
        return u * _UNITS, rng.normal(linear * turned + quadratic * turned**2, _NOISE)


def _goal_task(goal: object) -> Dial:
    if not isinstance(goal, int | np.integer) or int(goal) not in _DIALS:
        raise InputError(f"A goal is the index of a dial, one of {[*_DIALS]}, not {show(goal)}.")
    return Dial(f"dial_{goal}", int(goal))


def _parse(answer: object, count: int) -> _Array:
    if isinstance(answer, np.ndarray) and answer.shape == (count,):
        answer = answer.tolist()
    if isinstance(answer, list | tuple) and len(answer) == count and all(map(_is_number, answer)):
        return np.array(answer, dtype=float)
    raise InputError(f"An answer is a list of {count} finite numbers, not {show(answer)}.")


def _is_number(value: object) -> bool:
    if not isinstance(value, int | float | np.integer | np.floating):
        return False
    return bool(-1e300 < value < 1e300)


suite = Suite(
    name="sensors-v1",
    train=[
        Condition("light", _first_law, load=0.2, spread=0.8),
        Condition("busy", _first_law, load=0.5, spread=1.1),
    ],
    heldout=[
        Condition("overloaded", _first_law, load=1, spread=1),
        Condition("erratic", _first_law, load=0, spread=1.5),
    ],
    shifted=[
        Condition("refitted_light", _second_law, load=0.2, spread=0.8),
        Condition("refitted_busy", _second_law, load=0.5, spread=1.1),
    ],
    goal_task=_goal_task,
    cycles=10,
    budget=8,
    problems=4,
    reveal=True,
)
