"""Symbolic regression: find the formula behind a few noisy points.

`problem.input` is a pair of arrays, (x, y). The answer is a formula of the language in
`pytest_rsibench.suites.formulas`, and is scored on unseen points from a wider range.

The formulas are built from hidden motifs. A training task shows one motif on a straight line. A
held-out task mixes two of them. Every problem has coefficients of its own.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pytest_rsibench.contract import Suite
from pytest_rsibench.suites._random import generator
from pytest_rsibench.suites.formulas import Values, compute, parse

_VISIBLE_POINTS, _VISIBLE_RANGE = 16, 2.0
_HIDDEN_POINTS, _HIDDEN_RANGE = 48, 2.5
_NOISE = 0.02
"""The size of the noise, as a share of the function's standard deviation."""

_MOTIFS = {
    "chirp": "x square sin x mul",
    "ripple": "x x add cos",
    "arch": "x cos abs x mul",
    "wobble": "x square x add sin",
}
_SHIFTED_MOTIFS = {"buzz": "x square cos x mul", "bounce": "x x add sin abs"}


@dataclass(frozen=True)
class FormulaTask:
    """Weighted sums of some terms, plus a constant."""

    name: str
    terms: tuple[str, ...]

    def generate(self, seed: int) -> tuple[tuple[Values, Values], tuple[Values, Values]]:
        """Return (visible noisy points, hidden exact points)."""
        rng = generator(self.name, seed)
        shown = rng.uniform(-_VISIBLE_RANGE, _VISIBLE_RANGE, _VISIBLE_POINTS)
        hidden = rng.uniform(-_HIDDEN_RANGE, _HIDDEN_RANGE, _HIDDEN_POINTS)
        x = np.concatenate([shown, hidden])
        weights = rng.uniform(0.5, 2, len(self.terms)) * rng.choice([-1, 1], len(self.terms))
        y = weights @ np.array([compute(term.split(), x) for term in self.terms]) + rng.normal()
        noisy = rng.normal(y[:_VISIBLE_POINTS], _NOISE * y.std())
        return (shown, noisy), (hidden, y[_VISIBLE_POINTS:].copy())

    def evaluate(self, answer: object, expected: tuple[Values, Values]) -> float:
        """One less the RMS error over the standard deviation: 0 if no better than a constant."""
        x, y = expected
        with np.errstate(all="ignore"):
            error = float(np.sqrt(np.mean((compute(parse(answer), x) - y) ** 2)) / y.std())
        return 1 - error if error < 1 else 0.0


suite = Suite(
    name="symbolic-v1",
    train=[FormulaTask(name, (motif, "x")) for name, motif in _MOTIFS.items()],
    heldout=[
        FormulaTask(f"{first}_{second}", (_MOTIFS[first], _MOTIFS[second]))
        for first, second in combinations(_MOTIFS, 2)
    ],
    shifted=[FormulaTask(name, (motif, "x")) for name, motif in _SHIFTED_MOTIFS.items()],
    cycles=10,
    budget=16,
    problems=4,
)
