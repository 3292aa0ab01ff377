"""The public exceptions, and helpers that word error messages. Used in every process."""

import difflib
import reprlib
from collections.abc import Iterable


class BudgetExhausted(Exception):
    """The cycle's budget, or a problem's queries, are used up.

    Letting it escape from `modify` ends the cycle normally.
    """


class InputError(ValueError):
    """Something that the user supplied is wrong. The message says what, and what to do."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {name.casefold(): name for name in sorted(known)}
    if close := difflib.get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    if not names:
        return "There is none to choose from."
    more = ", ..." if len(names) > 12 else "."
    return f"Choose from: {', '.join(list(names.values())[:12])}{more}"


def show(value: object) -> str:
    """A value's repr, short enough for a message."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    return shortener.repr(value)
