"""Turns a score, as a table or a log has it, into a number from 0 to 1 where more is better.

Every reader of results calls it, in the main process.
"""

import math

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.results.outcomes import Arguments
from pytest_rsibench.tables import label

_WORDS = {
    **dict.fromkeys(["true", "pass", "passed", "yes", "y", "correct"], 1.0),
    **dict.fromkeys(["false", "fail", "failed", "no", "incorrect"], 0.0),
    # Inspect's letters stand for correct, partly correct, incorrect and no answer.
    "c": 1.0,
    "p": 0.5,
    "i": 0.0,
    "n": 0.0,
}
_BLANKS = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_ROUNDING = 1e-9
"""How far a score may lie outside its scale, as a sum of weights that add up to 1 can."""


def scaled(raw: object, arguments: Arguments, place: str) -> float | None:
    """The score from 0 to 1, or None for a blank. An error starts with `place`.

    Booleans, words and letters need no scale. They are only turned round, if lower is better.
    """
    worst, best = ends(arguments)
    if raw is None or (isinstance(raw, float) and math.isnan(raw)):
        return None
    if isinstance(raw, str | bool):
        word = label(raw)
        if word in _BLANKS:
            return None
        if word in _WORDS:
            return _WORDS[word] if worst < best else 1 - _WORDS[word]
    share = (_number(raw, place) - worst) / (best - worst)
    if not -_ROUNDING <= share <= 1 + _ROUNDING:
        raise InputError(
            f"{place}: the score {show(raw)} is not from {worst:g} to {best:g}. Give the ends of "
            "the scale, as in worst=0, best=100. If lower is better, worst is the larger one."
        )
    return min(1.0, max(0.0, share))


def is_word(raw: object) -> bool:
    """Whether this is a blank, a boolean, or a word or letter that stands for a score."""
    if isinstance(raw, str | bool):
        word = label(raw)
        return word in _WORDS or word in _BLANKS
    return raw is None


def ends(arguments: Arguments) -> tuple[float, float]:
    """The worst score and the best. A scale starts at 0 unless it is said otherwise."""
    worst, best = arguments.worst, arguments.best
    if worst is None and best is None:
        return 0.0, 1.0
    if best is None:
        raise InputError(f"worst is {show(worst)}, but best is not given. Give both.")
    if worst is None:
        worst = 0.0
    for name, end in (("worst", worst), ("best", best)):
        if isinstance(end, bool) or not isinstance(end, int | float) or not abs(end) < 1e100:
            raise InputError(f"{name} is {show(end)}. Give a finite number, without quotes.")
    if worst == best:
        raise InputError(f"worst and best are both {best:g}. Give the two ends of the scale.")
    return worst, best


def _number(raw: object, place: str) -> float:
    if isinstance(raw, int | float | str):
        try:
            return float(raw)
        except (ValueError, OverflowError):
            pass
    raise InputError(
        f"{place}: {show(raw)} is not a score. A score is a number, true or false, pass or fail, "
        "or one of Inspect's letters C, P, I and N. Leave it empty if there is none."
    )
