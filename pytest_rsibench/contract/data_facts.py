"""What a suite that was made from a table says about how it read that table. It is not public.

A run folder holds a hash of the pickled suite that `run()` was given, so the class must keep its
module and name, or that run could not be resumed.
"""

from msgspec import Struct


class HeldOutRows(Struct, frozen=True):
    """Which rows of one table are held out."""

    table: str
    """The file's name, or how the rows were given in Python."""
    unit: str
    """What the positions count, such as `line` or `row`."""
    positions: str
    """In ascending order, with ranges, as in `2-5,9`."""
    hashes: str
    """Eight hexadecimal digits for each position in turn, from the row's input and answer."""


class DataFacts(Struct, frozen=True):
    """It holds no input or answer, since it goes into the record."""

    columns: dict[str, list[str]] = {}
    """For `input`, `expected`, `task` and `split`, the columns that were used."""
    rows: dict[str, int] = {}
    """How many problems each split has."""
    notices: dict[str, str] = {}
    """Warnings about the data, by kind. Each becomes an audit of that kind."""
    digest: str | None = None
    """A hash of the rows, if they came from Python and so have no file to hash."""
    heldout: list[HeldOutRows] = []
    """The held-out rows. It is empty before scoring 4, and if a history holds out every row."""
    near_copies: int = 0
    """How many rows were grouped as near copies. None were before scoring 4."""
    leaked_copies: int = 0
    """How many rows that are kept for exams have a near copy among the training rows."""
