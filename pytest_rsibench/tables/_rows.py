"""The `Table` and `Row` types, and the matching of column names, shared by all the readers."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.tables._text import narrow

LONGEST_CELL = 2**24
"""The most characters in one cell, which is 16 MiB of ASCII."""

DEEPEST_CELL = 100
"""The most levels of lists and objects in one cell. Copying and pickling a cell are recursive."""

_MOST_NAMED = 20
_VISIBLE = re.compile(r"[^\s\u200b\u2060\ufeff]")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")

Column = str | tuple[tuple[str, ...], ...]
"""A name, or groups of names from the best to the least likely. The first name stands for all."""


class Row(NamedTuple):
    line: int
    """Where the row starts in the file, counted from 1."""
    cells: dict[str, object]
    """Exact text or a JSON value, by the name that was asked for. None where there is no cell."""


@dataclass(frozen=True)
class Table:
    path: Path | str
    rows: tuple[Row, ...]
    typed: bool = False
    """Whether the cells are JSON values. If not, they are text that may have stray spaces."""
    unit: str = "line"
    """What a row's `line` counts."""
    header: tuple[str, ...] = ()
    """Every column that has a name, whether or not it was asked for."""
    found: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each column that was asked for and is there, what the file calls it."""
    guessed_encoding: None = None
    """Never set. It is part of the pickled suite, whose hash stored runs hold."""
    decimal: str | None = None
    """The decimal mark, if the format settles it."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each column of class labels, as the file calls it, the names of its numbers from 0."""
    document_keys: tuple[str, ...] = ()
    """The keys at the top of the JSON document that holds the rows, if one does."""

    def __getstate__(self) -> dict[str, object]:
        # The keys matter only while a file is read, and would change the hash of a pickled suite.
        return {name: part for name, part in vars(self).items() if name != "document_keys"}

    def place(self, row: Row) -> str:
        return f"{self.unit} {row.line}"


@dataclass(frozen=True)
class TableQuery:
    """What a caller wants of a file."""

    path: Path | str
    columns: Sequence[Column]
    optional: Sequence[Column] = ()
    names: Sequence[str] | None = None
    part: str | None = None

    @property
    def wanted(self) -> list[Column]:
        return [*self.columns, *self.optional]


class ColumnError(InputError):
    """A column is missing, or has several `candidates`. Callers can say how to name one."""

    def __init__(
        self,
        message: str,
        column: str = "",
        header: Sequence[str] = (),
        candidates: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.column, self.header, self.candidates = column, header, candidates


class SeveralTables(InputError):
    """The file has several sheets, or keys, with the columns that were asked for."""

    def __init__(self, message: str, parts: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.parts = parts


def is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not _VISIBLE.search(cell))


def label(cell: object) -> str:
    """A cell as a name to compare, without padding or letter case. Empty for an empty cell."""
    if cell is None:
        return ""
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
    text = " ".join(
        _INVISIBLE.sub("", unicodedata.normalize("NFC", narrow(text))).casefold().split()
    )
    # A data frame writes 7 as 7.0 if any value in its column is missing.
    return text[:-2] if re.fullmatch(r"-?\d+\.0", text) else text


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """`ground_truth`, `Ground Truth` and `groundTruth` are alike."""
    return re.sub("[ _-]", "", label(name))


def groups(column: Column) -> tuple[tuple[str, ...], ...]:
    return ((column,),) if isinstance(column, str) else column


def blank(columns: Sequence[Column]) -> dict[str, object]:
    return {groups(column)[0][0]: None for column in columns}


def locate(place: str, header: Sequence[str], columns: Sequence[Column]) -> dict[str, int]:
    """Where each column is in the header, for those that it has. An exact name comes first."""
    found = {}
    for column in columns:
        name, matches = groups(column)[0][0], candidates(header, column)
        exact = [index for index in matches if header[index] == name]
        matches = exact or matches
        if len(matches) > 1:
            names = [header[index] for index in matches]
            choices = " and ".join(map(show, names))
            raise ColumnError(
                f"{place}: the column {show(name)} could be {choices}. Rename one.",
                name,
                header,
                names,
            )
        if matches:
            found[name] = matches[0]
    return found


def candidates(header: Sequence[str], column: Column) -> list[int]:
    """Where the header has names of the column's best group that it has any of."""
    keys = [column_key(name) for name in header]
    for group in groups(column):
        wanted = set(map(column_key, group)) - {""}
        if matches := [index for index, key in enumerate(keys) if key in wanted]:
            return matches
    return []


def missing(header: Sequence[str], columns: Sequence[Column]) -> list[str]:
    return [groups(column)[0][0] for column in columns if not candidates(header, column)]


def no_column(place: str, column: str, header: Sequence[str], more: str = "") -> ColumnError:
    names = [name.strip()[:60] for name in header if name.strip()]
    message = f"{place}: there is no column {show(column)}. {suggest(column, names)}{more}"
    return ColumnError(message, column, header)


def choose_part(query: TableQuery, fitting: Sequence[str], every: Sequence[str], kind: str) -> str:
    """Choose which of a file's sheets or keys to read.

    `fitting` are those that have the columns.
    """
    if query.part is not None:
        if query.part not in every:
            raise InputError(
                f"{query.path} has no {kind} {show(query.part)}. {suggest(query.part, every)}"
            )
        return query.part
    if len(fitting) > 1:
        names = ", ".join(map(show, fitting))
        raise SeveralTables(f"{query.path} has rows under several {kind}s: {names}.", fitting)
    return (fitting or every)[0]


def too_long(place: str, remedy: str = "") -> InputError:
    return InputError(
        f"{place}: a cell is over the limit of {LONGEST_CELL:,} characters (16 MiB). {remedy}"
        "Keep content this large in a file of its own, and put the file's path in the cell."
    )


def refuse(path: Path | str, faults: Sequence[str], remedy: str) -> None:
    """Raise one error that lists the faults, if there are any."""
    if not faults:
        return
    listed = list(faults[:_MOST_NAMED])
    if len(faults) > _MOST_NAMED:
        listed.append(f"and {len(faults) - _MOST_NAMED:,} more")
    raise InputError(
        "\n  ".join([f"{path} has rows that cannot be used:", *listed]) + f"\n{remedy}"
    )
