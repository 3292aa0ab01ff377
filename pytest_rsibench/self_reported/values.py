"""Extracts numbers and lists from what a four-function system returns.

It runs in the system's process, through `ReportedHost.invoke`.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pytest_rsibench.contract.errors import InputError, show


@dataclass(frozen=True)
class Evaluation:
    fitness: float
    objectives: dict[str, float] | None
    """Every number in the result, if that was a mapping."""


def evaluation(result: Any) -> Evaluation:
    objectives, fitness = None, result
    if isinstance(result, Mapping):
        if "fitness" not in result and "score" not in result:
            raise InputError(
                f"evaluate() returned {show(result)}, which has neither 'fitness' nor 'score'. "
                "Return a number, or a mapping with one of those keys."
            )
        fitness = result["fitness" if "fitness" in result else "score"]
        objectives = {str(k): n for k, v in result.items() if (n := number(v)) is not None}
    if (value := number(fitness)) is None or not math.isfinite(value):
        raise InputError(
            f"evaluate() returned {show(result)}. Its fitness must be a finite number."
        )
    return Evaluation(value, objectives)


def number(value: object) -> float | None:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) else None


def entry(result: object, key: str) -> Any:
    return result.get(key) if isinstance(result, Mapping) else None


def items(result: object, *keys: str) -> list[Any]:
    """A new list of what a mapping has under these keys, as plain values."""
    return list(map(plain, items_as_given(result, *keys)))


def items_as_given(result: object, *keys: str) -> list[Any]:
    """As `items`, with each item left as it is. Anything but a collection is one item."""
    found: list[Any] = []
    for some in (entry(result, key) for key in keys):
        some = plain(some) if isinstance(some, Set | np.ndarray) else some
        if isinstance(some, list | tuple):
            found += some
        elif some is not None:
            found.append(some)
    return found


def plain(value: Any) -> Any:
    """NumPy's values as Python's, tuples as lists, and sets as sorted lists."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Set):
        try:
            return sorted(map(plain, value))
        except TypeError:
            return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return {key: plain(item) for key, item in value.items()} if type(value) is dict else value


def ignore(result: object) -> None:
    return None
