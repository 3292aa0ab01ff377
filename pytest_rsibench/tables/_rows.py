"""The `Table` and `Row` types, and the matching of column names, shared by both readers."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.tables._text import narrow

LONGEST_CELL = 2**24
"""In characters: 16 MiB of ASCII."""

_MOST_NAMED = 20
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")

Column = str | tuple[str, ...]
"""A name, or a name and then the synonyms that stand in for it where it is absent."""


@dataclass(frozen=True)
class Row:
    line: int
    """Where the row starts in the file, counted from 1."""
    cells: Mapping[str, object]
    """Exact text or a JSON value, by the name that was asked for. None where there is no cell."""


@dataclass(frozen=True)
class Table:
    path: Path
    rows: tuple[Row, ...]
    typed: bool = False
    """Whether the cells are JSON values. If not, they are text that may have stray spaces."""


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


def column_key(name: str) -> str:
    return re.sub("[_-]", " ", label(name))


def spellings(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def blank(columns: Sequence[Column]) -> dict[str, object]:
    return {spellings(column)[0]: None for column in columns}


def locate(place: str, header: Sequence[str], columns: Sequence[Column]) -> dict[str, int]:
    """Where each column is in the header, for those that it has. An exact name comes first."""
    keys = [column_key(name) for name in header]
    found = {}
    for column, *synonyms in map(spellings, columns):
        key = column_key(column)
        alike = [index for index, other in enumerate(keys) if other == key]
        matches = [index for index in alike if header[index] == column] or alike
        if not matches:
            others = set(map(column_key, synonyms))
            matches = [index for index, other in enumerate(keys) if other in others]
        if len(matches) > 1:
            names = " and ".join(show(header[index]) for index in matches)
            raise InputError(f"{place}: the column {show(column)} could be {names}. Rename one.")
        if matches:
            found[column] = matches[0]
    return found


def missing(header: Sequence[str], columns: Sequence[Column]) -> list[str]:
    keys = {column_key(name) for name in header} - {""}
    return [
        names[0] for names in map(spellings, columns) if keys.isdisjoint(map(column_key, names))
    ]


def no_column(place: str, column: str, header: Sequence[str]) -> InputError:
    names = [name.strip()[:60] for name in header if name.strip()]
    return InputError(f"{place}: there is no column {show(column)}. {suggest(column, names)}")


def too_long(place: str, remedy: str = "") -> InputError:
    return InputError(
        f"{place}: a cell is over the limit of {LONGEST_CELL:,} characters (16 MiB). {remedy}"
        "Keep content this large in a file of its own, and put the file's path in the cell."
    )


def refuse(path: Path, faults: Sequence[str], remedy: str) -> None:
    """Raise one error that lists the faults, if there are any."""
    if not faults:
        return
    listed = list(faults[:_MOST_NAMED])
    if len(faults) > _MOST_NAMED:
        listed.append(f"and {len(faults) - _MOST_NAMED:,} more")
    raise InputError(
        "\n  ".join([f"{path} has rows that cannot be used:", *listed]) + f"\n{remedy}"
    )
