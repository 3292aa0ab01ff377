"""Finds the version or the problem that a user named to `show`, in the main process."""

from collections.abc import Iterable
from difflib import get_close_matches

from pytest_rsibench.contract.errors import InputError

_MOST_NAMED = 5


def only_match(given: str, names: Iterable[str], noun: str) -> str:
    """The name that equals `given`, or else the only one that starts with it."""
    known = list(dict.fromkeys(names))
    if given in known:
        return given
    if not known:
        raise InputError(f"The run has examined no {noun} yet. Resume it with --rsi-resume.")
    matches = [name for name in known if name.startswith(given)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(
            f"{len(matches):,} {noun}s start with {given!r}, such as "
            f"{', '.join(matches[:_MOST_NAMED])}. Give more of the name."
        )
    nearest = get_close_matches(given, known, _MOST_NAMED, cutoff=0)
    raise InputError(
        f"The run has no {noun} {given!r}. The nearest are {', '.join(nearest)}. "
        "`export` lists them all with --problems=FILE."
    )
