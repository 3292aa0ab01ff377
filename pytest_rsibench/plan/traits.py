"""What a system declares about how it should be run.

The system's process reads the attributes at the first look, and the plan carries them to the jobs.
"""

from dataclasses import dataclass
from numbers import Integral

from pytest_rsibench.contract.errors import InputError, show

DEFAULT_BATCH_SIZE = 32


@dataclass(frozen=True)
class Traits:
    keep_loaded: bool = False
    """Whether one process may serve many trials, or many exams."""
    deterministic: bool = False
    """Whether an answer depends on the state and the input alone."""
    batch_size: int | None = None
    """The most problems for one call of `solve_batch`. None if the system has no such method."""


def solves_batches(system: object) -> bool:
    return callable(getattr(system, "solve_batch", None))


def read_traits(system: object) -> Traits:
    # Only True is a declaration. A system may have a method or a setting of the same name.
    return Traits(
        keep_loaded=getattr(system, "keep_loaded", None) is True,
        deterministic=getattr(system, "deterministic", None) is True,
        batch_size=_batch_size(system) if solves_batches(system) else None,
    )


def _batch_size(system: object) -> int:
    size = getattr(system, "batch_size", DEFAULT_BATCH_SIZE)
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
        raise InputError(
            f"batch_size is {show(size)}. It must be a whole number, 1 or more: the most problems "
            "that solve_batch() is given at once."
        )
    return int(size)
