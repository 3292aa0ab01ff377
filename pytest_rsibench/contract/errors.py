"""The public exceptions, and helpers that word error messages. Used in every process."""

import difflib
import reprlib
from collections.abc import Iterable


class BudgetExhausted(Exception):
    """The cycle's budget, or a problem's queries, are used up.

    Letting it escape from `modify` ends the cycle normally.
    """


class Unavailable(Exception):
    """A service cannot be used just now. The call is tried again, and is never scored.

    Raise it from a factory, `modify`, `solve`, a scorer or an oracle. `retry_after` is the least
    number of seconds to wait.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class InputError(ValueError):
    """Something that the user supplied is wrong. The message says what, and what to do."""


def caused_by_budget(error: BaseException | None, seen: frozenset[int] = frozenset()) -> bool:
    """Whether this is `BudgetExhausted`, or an error that a library raised in its place.

    A group counts only if all of its members do, so that another task's bug is not hidden.
    """
    if error is None or id(error) in seen:
        return False
    seen |= {id(error)}
    if isinstance(error, BaseExceptionGroup) and all(
        caused_by_budget(member, seen) for member in error.exceptions
    ):
        return True
    return isinstance(error, BudgetExhausted) or any(
        caused_by_budget(earlier, seen)
        for earlier in {id(e): e for e in (error.__cause__, error.__context__)}.values()
    )


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {name.casefold(): name for name in sorted(known)}
    if close := difflib.get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    if not names:
        return "There is none to choose from."
    more = ", ..." if len(names) > 12 else "."
    return f"Choose from: {', '.join(list(names.values())[:12])}{more}"


def is_unicode(text: str) -> bool:
    """False for text with a lone surrogate, which no record or log can hold."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def check_unicode(name: str, what: str) -> None:
    """Raise InputError for a name that could not be recorded."""
    if not is_unicode(name):
        raise InputError(
            f"{what} {name!r} has a lone surrogate: half of a character, or a byte of a file's "
            "name that is not UTF-8. Rename it."
        )


class _Shortener(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to write out a number of thousands of digits.
        return (
            "a number of over 600 digits" if x.bit_length() > 2000 else super().repr_int(x, level)
        )


def show(value: object) -> str:
    """A value's repr, short enough for a message."""
    shortener = _Shortener()
    shortener.maxstring = shortener.maxother = 80
    return shortener.repr(value)
