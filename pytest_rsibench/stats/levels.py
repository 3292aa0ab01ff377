"""The significance level of tests and intervals, and how a run that may stop early spends it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

ALPHA = 0.05
_LOOKS = (5, 10, 20, 40)
_PER_LOOK = 0.01

_alpha = ContextVar("alpha", default=ALPHA)


def looks(most: int) -> list[int]:
    """The numbers of seeds after which a run of at most `most` seeds may stop."""
    return [seeds for seeds in _LOOKS if seeds < most]


def alpha_after(seeds: int, most: int | None) -> float:
    """The level for a run that ended after `seeds`. `most` is None if it could not stop early."""
    if most is None:
        return ALPHA
    return _PER_LOOK if seeds < most else round(ALPHA - _PER_LOOK * len(looks(most)), 6)


PROBLEM_LOOKS = (25, 50, 100, 200)
"""The numbers of problems after which one history may stop."""


def alpha_of_history(*, is_at_end: bool) -> float:
    """The level for one history that may stop early."""
    return 0.04 if is_at_end else _PER_LOOK


class Rules(NamedTuple):
    over_problems: bool = False
    """Whether seeds only sample the same versions again, so that problems are the units."""
    bounded: bool = True
    """Whether an interval ends at -1 and 1."""
    borrows: bool = True
    """Whether a task with one problem takes the variance of all problems."""


_rules: ContextVar[Rules | None] = ContextVar("rules", default=None)


def current_rules() -> Rules:
    return _rules.get() or Rules()


@contextmanager
def using_rules(rules: Rules) -> Iterator[None]:
    token = _rules.set(rules)
    try:
        yield
    finally:
        _rules.reset(token)


def current_alpha() -> float:
    return _alpha.get()


@contextmanager
def using_alpha(alpha: float) -> Iterator[None]:
    """Give every test and interval in the block this level, so that none of them can miss it."""
    token = _alpha.set(alpha)
    try:
        yield
    finally:
        _alpha.reset(token)
