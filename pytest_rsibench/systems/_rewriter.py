"""An online regression that rewrites the source of its own learning rule, and of its editor.

It runs in the system's process. Both pieces of source are parts of its state, so all that they
become is stored, examined and knocked out like any other part.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement
from types import CodeType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract import Practice, Problem

_Array = NDArray[np.float64]

RULE = """\
import numpy as np

RATE = 1.0


def update(w, x, y, past):
    error = y - x @ w
    step = x.T @ error
    # Scale the step to what fits this problem best.
    effect = x @ step
    return w + RATE * step * (effect @ error) / (effect @ effect + 1e-12)
"""
"""The first rule: steepest descent with an exact line search. `past` is a rule's own scratch."""

EDITOR = r"""import re

STRIDE = 0.2
IDEAS = {
    "Centre the inputs": "step - 0.3 * x.sum(0) * error.sum() / len(x)",
    "Momentum": "past['step'] = step + 0.3 * past['step']",
    "A step size for each weight": "step / ((x * x).sum(0) + 1e-9) ** 0.3",
    "Decay": "step - 0.3 * abs(step) * np.tanh(w)",
}


def edits(source):
    # Make one number larger or smaller.
    for number in re.finditer(r"\d+\.\d+", source):
        for factor in (1 + STRIDE, 1 / (1 + STRIDE)):
            value = float(number[0]) * factor
            yield f"{source[: number.start()]}{value:.2f}{source[number.end() :]}"
    # Add one line, in the order of IDEAS.
    lines = source.splitlines(keepends=True)
    steps = [i for i, line in enumerate(lines) if line.startswith("    step = ")]
    for name, code in IDEAS.items():
        if name in source:
            steps = steps[1:]
        elif steps:
            at = steps[0] + 1
            yield "".join([*lines[:at], f"    step = {code}  # {name}.\n", *lines[at:]])
"""
"""The first editor. It yields every edit that it can make to a source, which may be its own."""

_MEMORY = 16
"""How many of the latest labelled problems are kept, to look for operators in."""
_REPLAY = 8
"""How many of those an edit is tested on."""
_GOAL_PROBLEMS = 3
"""How many of a goal's problems are labelled. The rest of the budget goes to ordinary practice."""
_MARGIN = 0.98
"""An edit must cut the error to this share, since one of several would win by chance."""
_WORTHWHILE = 0.1
"""The share of the remaining variance that a new operator must explain."""


class Rewriter:
    """Learns `weights` with `rule`, which `editor` rewrites, over the inputs and its `operators`.

    Each cycle it labels problems, some from `goals` of its own, and keeps the latest in `memory`.
    An edit, to the rule or to the editor, is kept only if it does better on a replay of them.
    """

    suite = "sensors"
    levels: ClassVar[Mapping[str, int]] = {
        "memory": 0,
        "weights": 0,
        "goals": 0,
        "operators": 3,
        "rule": 4,
        "editor": 4,
    }

    def __init__(self) -> None:
        # Shape (problems, points, inputs + 1). The last column is the output.
        self.memory: _Array = np.empty((0, 0, 0))
        # By term, so that the weights still fit when a knock-out takes the operators away.
        self.weights: dict[str, float] = {}
        self.goals: tuple[int, ...] = ()
        self.operators: tuple[str, ...] = ()
        self.rule, self.editor = RULE, EDITOR

    def modify(self, practice: Practice) -> None:
        """Label problems, improve the way of learning, and then learn from each of them once."""
        problems = [*self._set_goal(practice), *practice.problems][: practice.remaining]
        if not problems:
            return
        labelled = np.array([np.column_stack([p.input, practice.expected(p)]) for p in problems])
        self.memory = np.array([*self.memory, *labelled][-_MEMORY:])
        self._discover()
        self._rewrite()
        self._learn(labelled)

    def solve(self, problem: Problem) -> _Array:
        """The output at each point: all 0, until it has learned."""
        return np.asarray(_columns(self._terms(), problem.input) @ self._vector())

    def get_state(self) -> dict[str, Any]:
        """The six parts. None is ever changed in place, so none needs copying."""
        return {part: getattr(self, part) for part in self.levels}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take the six parts, which need not come from the same cycle."""
        for part in self.levels:
            setattr(self, part, state[part])

    def _set_goal(self, practice: Practice) -> Sequence[Problem]:
        """Ask to see an input vary, if practice never varies it and it has not asked before."""
        spread = np.ptp(np.vstack([problem.input for problem in practice.problems]), axis=0)
        unknown = [i for i in range(len(spread)) if not spread[i] and i not in self.goals]
        if not unknown or practice.remaining <= _GOAL_PROBLEMS:
            return []
        self.goals += (unknown[0],)
        return practice.propose(unknown[0])[:_GOAL_PROBLEMS]

    def _discover(self) -> None:
        """Adopt the product or magnitude of inputs that best explains what the terms cannot."""
        products = map(" * ".join, combinations_with_replacement(self._inputs(), 2))
        candidates = [*products, *(f"abs({name})" for name in self._inputs())]
        rows = self.memory.reshape(-1, self.memory.shape[-1])
        known = _columns(self._terms(), rows)
        # Take out what the terms can already express, or a look-alike of one would seem new.
        rest = np.column_stack([_columns(candidates, rows), rows[:, -1]])
        rest -= known @ (np.linalg.pinv(known) @ rest)
        rest /= np.linalg.norm(rest, axis=0) + 1e-6
        explained = (rest[:, -1] @ rest[:, :-1]) ** 2
        if explained.max() > _WORTHWHILE:
            self.operators += (candidates[explained.argmax()],)

    def _rewrite(self) -> None:
        """Keep the best edit to the rule, and an edit to the editor that makes that one better."""
        x, y = _columns(self._terms(), self.memory[-_REPLAY:]), self.memory[-_REPLAY:, :, -1]

        @cache
        def error(rule: str) -> float:
            # Every rule starts from no weights, because the question is how well it learns.
            return _replay(rule, np.zeros(x.shape[-1]), x, y)[0]

        rules = _edits(self.editor, self.rule)
        best = min(rules, key=error)
        if error(best) >= _MARGIN * error(self.rule):
            return
        # The editor edits itself, and that copy makes the same edit to the rule in its own way.
        challenger = random.choice(_edits(self.editor, self.editor))
        rival = _edits(challenger, self.rule)[rules.index(best)]
        if error(rival) < error(best):
            self.editor, best = challenger, rival
        self.rule = best

    def _learn(self, labelled: _Array) -> None:
        x, y = _columns(self._terms(), labelled), labelled[..., -1]
        error, w = _replay(self.rule, self._vector(), x, y)
        if error < np.inf:
            self.weights = dict(zip(self._terms(), w.tolist(), strict=True))

    def _inputs(self) -> list[str]:
        return [f"x[{i}]" for i in range(self.memory.shape[-1] - 1)]

    def _terms(self) -> list[str]:
        return ["x[0] ** 0", *self._inputs(), *self.operators]  # The first is the constant.

    def _vector(self) -> _Array:
        return np.array([self.weights.get(term, 0.0) for term in self._terms()])


class FixedRule(Rewriter):
    """`Rewriter`'s control: the same operators and goals, and the first rule, never edited.

    The default `rate` is the best that tests/benchmarks/fixed_rule.py finds.
    """

    def __init__(self, rate: float = 1.4) -> None:
        super().__init__()
        self.rule = RULE.replace("RATE = 1.0", f"RATE = {rate}")

    def _rewrite(self) -> None:
        pass


def _edits(editor: str, source: str) -> list[str]:
    return list(_load(editor, "edits")(source))


def _replay(rule: str, w: _Array, x: _Array, y: _Array) -> tuple[float, _Array]:
    """Learn from each problem in turn, and return the error and the last weights.

    The error is on the later half of the problems, each guessed before it was learned from.
    """
    update, guesses = _load(rule, "update"), np.empty_like(y)
    past: dict[str, Any] = defaultdict(float)
    with np.errstate(all="ignore"):  # An edited rule may overflow. It then loses.
        for i in range(len(x)):
            guesses[i] = x[i] @ w
            w = update(w, x[i], y[i], past)
        error = float(np.abs(guesses - y)[len(y) // 2 :].mean())
    return (error if np.isfinite([error, *w]).all() else np.inf), w


def _columns(terms: Sequence[str], points: _Array) -> _Array:
    """The value of each term at each point, along the last axis."""
    values = eval(_compiled(tuple(terms)), {"x": np.moveaxis(points, -1, 0)})
    return np.stack(values, axis=-1)


@lru_cache(maxsize=8)
def _compiled(terms: tuple[str, ...]) -> CodeType:
    return compile(f"[{', '.join(terms)}]", "<terms>", "eval")


@lru_cache(maxsize=32)
def _load(source: str, function: str) -> Callable[..., Any]:
    names: dict[str, Callable[..., Any]] = {}
    exec(source, names)
    return names[function]
