"""What a problem's scorer made of it before any system did. It is not public.

A task takes part by having `_pretest(index, score)`, which returns a `Pretest`, and
`_after_pretests(found)`, which returns the task without the problems that cannot be used.
`job.pretests` calls the first, and `SuiteSource.load` the second.
"""

from typing import Literal

from msgspec import Struct


class Pretest(Struct, frozen=True, omit_defaults=True):
    """One problem, scored untouched and with its solution. The run's manifest keeps it."""

    task: str
    index: int
    name: str
    """What the user knows the problem by, such as its folder."""
    flaw: Literal["", "passes untouched", "fails with its solution"] = ""
    """Why the problem is left out, if it is."""
    cause: str = ""
    """The error with which the solution failed."""
    passed: tuple[str, ...] = ()
    """The tests that passed with the solution."""
    skipped: tuple[str, ...] = ()
    """The tests that were skipped with the solution."""
