"""The process in which reasoning-gym makes problems and scores answers. `client` starts it.

The package runs here and not in the job, so that a scorer or a generator that never ends can be
stopped, and so that what it prints or changes globally stays out of the job. While an answer is
scored, an audit hook refuses to run any text as code, whichever data set asks.
"""

import dataclasses
import math
import pickle
import random
import sys
import traceback
from typing import Any

import numpy as np
from reasoning_gym.factory import DATASETS, create_dataset

from pytest_rsibench.common.failures import headline
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.suites._reasoning_gym.client import DataSet, GymProblem, Unusable
from pytest_rsibench.suites._reasoning_gym.scorers import REFUSED, REPLACED, Item, example_answer
from pytest_rsibench.suites._worker import serve

_SIZE = 10
"""`acre` divides its size among three kinds of problem, and at 10 it keeps their proportions."""
_NONSENSE = "?"


class _CodeGuard:
    """An audit hook that stops `eval` and `exec` while it is on, except in an import."""

    def __init__(self) -> None:
        self.is_on = False
        self.was_tripped = False

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.is_on and event == "exec" and not _is_importing():
            # Most scorers swallow every error, so raising one is not enough to report this.
            self.was_tripped = True
            raise PermissionError("A scorer may not run text as code.")


def _is_importing() -> bool:
    return any(
        frame.filename.startswith("<frozen importlib") for frame in traceback.extract_stack()
    )


class _GymWorker:
    """Its public methods are the requests that a client can make."""

    def __init__(self) -> None:
        self._made: dict[str, Any] = {}
        self._guard = _CodeGuard()
        sys.addaudithook(self._guard)

    def problem(self, data_set: DataSet, index: int) -> GymProblem | Unusable:
        """The problem at this index, unless it cannot be made or cannot be scored rightly."""
        made = self._make(data_set)
        # A few generators draw from the global streams.
        random.seed(index)
        np.random.seed(index)
        try:
            try:
                item = made[index]
            except IndexError:  # This data set has no items beyond its size.
                item = create_dataset(data_set.name, seed=index, size=_SIZE, **data_set.settings)[0]
        except Exception as error:
            return Unusable(f"making a problem fails with {headline(error)}")
        problem = GymProblem(item["question"], example_answer(item), pickle.dumps(item))
        if self.score(data_set, problem, _NONSENSE) == 1:
            return Unusable(f"its scorer gives full marks to {_NONSENSE!r}")
        if problem.answer is not None and self.score(data_set, problem, problem.answer) < 1:
            return Unusable(f"its scorer rejects its own answer, {show(problem.answer)}")
        return problem

    def score(self, data_set: DataSet, problem: GymProblem, answer: str) -> float:
        """The answer's score from 0 to 1, with partial credit."""
        scorer = REPLACED.get(data_set.name) or self._make(data_set).score_answer
        item: Item = pickle.loads(problem.item)
        # Space around an answer never counts, though some of the package's own answers have it.
        answer = answer.strip()
        if problem.answer is not None and answer == problem.answer.strip():
            answer = problem.answer
        self._guard.is_on, self._guard.was_tripped = True, False
        try:
            score = float(scorer(answer, item))
        except Exception:  # Several scorers raise on an answer that they cannot read.
            score = 0.0
        finally:
            self._guard.is_on = False
        if self._guard.was_tripped:
            raise data_set.refusal("its scorer runs text as code, which may be the answer")
        return 0.0 if math.isnan(score) else min(max(score, 0.0), 1.0)

    def _make(self, data_set: DataSet) -> Any:
        """The package's data set. It is kept, since some take half a second to make."""
        key = repr(data_set)
        if key not in self._made:
            _check_names(data_set)
            try:
                made = create_dataset(data_set.name, seed=0, size=_SIZE, **data_set.settings)
            except Exception as error:
                raise InputError(
                    f"reasoning-gym rejects the settings of {data_set}: {headline(error)}. "
                    f"Its defaults are {_defaults(data_set.name)}."
                ) from None
            self._made[key] = made
        return self._made[key]


def _check_names(data_set: DataSet) -> None:
    name = data_set.name
    if name not in DATASETS:
        hint = suggest(name, DATASETS.keys() - REFUSED.keys())
        raise InputError(f"reasoning-gym has no data set {show(name)}. {hint}")
    known = _defaults(name)
    for setting in data_set.settings:
        if setting not in known:
            raise InputError(
                f"The data set {name!r} has no setting {show(setting)}. {suggest(setting, known)}"
            )


def _defaults(name: str) -> dict[str, Any]:
    _, configuration = DATASETS[name]
    defaults = configuration()
    settings = (field.name for field in dataclasses.fields(defaults))
    return {key: getattr(defaults, key) for key in settings if key not in ("seed", "size")}


def main() -> None:
    serve(_GymWorker())
