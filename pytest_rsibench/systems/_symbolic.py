"""A curve fitter that collects the terms that it builds formulas from."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.suites.formulas import BINARY, UNARY, Formula, Values, compute

_EFFORT = 24
"""Terms that `solve` chooses among, trained or not."""
_EXPLORED = 200
"""Further terms, drawn at random, that a batch of practice tries."""
_LONGEST = 5
_BATCH = 16
"""Problems between updates, so that one long cycle teaches as much as many short ones."""
_GOOD = 0.9
_DECAY = 0.8
_TINY = 1e-9


class SymbolicLearner:
    """Fits the best sum of two terms and a constant, and keeps the terms that prove right.

    `library` holds the terms that it has found in practice. `usage` says how much each term has
    been needed lately, and decides which ones `solve` has room for.
    """

    suite = "symbolic"
    levels: ClassVar[Mapping[str, int]] = {"usage": 1, "library": 3}

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.library: tuple[str, ...] = ()
        self.usage: dict[str, float] = {}

    def modify(self, practice: Practice) -> None:
        """Score one formula for each problem, as far as the budget goes."""
        rng = random.Random(f"{self.seed}/{practice.cycle}")
        problems = practice.problems[: practice.remaining]
        for start in range(0, len(problems), _BATCH):
            self._practise(problems[start : start + _BATCH], practice, rng)

    def solve(self, problem: Problem) -> Formula:
        """The formula that fits the visible points best."""
        x, y = problem.input
        terms = self._terms()
        return _fit(terms, _tabulate(terms, x), y)[0]

    def get_state(self) -> dict[str, Any]:
        """The two parts."""
        return {"usage": dict(self.usage), "library": self.library}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take the two parts, which need not come from the same cycle."""
        self.usage, self.library = dict(state["usage"]), tuple(state["library"])

    def _terms(self) -> list[str]:
        """The most used terms, and among equals the newest finds and then the shortest."""
        known = [*reversed(self.library), *_grammar()[:_EFFORT]]
        return sorted(known, key=lambda term: -self.usage.get(term, 0))[:_EFFORT]

    def _practise(
        self, problems: Sequence[Problem], practice: Practice, rng: random.Random
    ) -> None:
        terms = list(dict.fromkeys([*self._terms(), *rng.sample(_grammar(), _EXPLORED)]))
        tables = _tabulate(terms, np.array([problem.input[0] for problem in problems]))
        uses: Counter[str] = Counter()
        for i, problem in enumerate(problems):
            formula, pair = _fit(terms, tables[:, i], problem.input[1])
            if practice.score(problem, formula) >= _GOOD:
                uses.update(pair)
        found = [term for term in uses if term not in _grammar()[:_EFFORT]]
        self.library = tuple(dict.fromkeys([*self.library, *found]))
        used = sorted({*self.usage, *uses})
        self.usage = {term: _DECAY * self.usage.get(term, 0) + uses[term] for term in used}


def _tabulate(terms: Sequence[str], x: Values) -> Values:
    return np.array([compute(term.split(), x) for term in terms])


def _fit(terms: Sequence[str], table: Values, y: Values) -> tuple[Formula, tuple[str, str]]:
    """The least-squares formula over pairs of terms, one of them among the first `_EFFORT`."""
    rows = table - table.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + _TINY
    along, overlap = rows @ y, rows[:_EFFORT] @ rows.T
    first = along[:_EFFORT, None]
    # What the first term explains, and what the second adds once the first is projected out.
    explained = first**2 + (along - overlap * first) ** 2 / (1 - overlap**2 + _TINY)
    i, j = divmod(int(explained.argmax()), len(terms))
    columns = np.column_stack([table[i], table[j], np.ones_like(y)])
    a, b, constant = map(float, np.linalg.lstsq(columns, y, rcond=None)[0])
    formula: Formula = (*terms[i].split(), a, "mul", *terms[j].split(), b, "mul", "add")
    return (*formula, constant, "add"), (terms[i], terms[j])


@cache
def _grammar() -> tuple[str, ...]:
    """Every term of up to `_LONGEST` tokens that has a shape of its own, the shortest first."""
    by_size = {1: ["x"]}
    for size in range(2, _LONGEST + 1):
        by_size[size] = [f"{term} {name}" for term in by_size[size - 1] for name in UNARY] + [
            f"{left} {right} {name}"
            for split in range(1, size - 1)
            for left in by_size[split]
            for right in by_size[size - 1 - split]
            for name in BINARY
        ]
    terms = [term for sized in by_size.values() for term in sized]
    table = _tabulate(terms, np.linspace(-2.3, 2.1, 12))
    shapes: dict[tuple[float, ...], str] = {}
    for term, shape in zip(terms, table / np.abs(table).max(axis=1, keepdims=True), strict=True):
        shapes.setdefault(tuple(shape.round(8).tolist()), term)
    return tuple(shapes.values())
