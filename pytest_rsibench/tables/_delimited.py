"""Finds the header and separator of a CSV or TSV file, and reads its rows, for `read_table`."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.tables._rows import (
    LONGEST_CELL,
    Column,
    Row,
    blank,
    label,
    locate,
    missing,
    no_column,
    too_long,
)

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_HEADER_WITHIN = 100
_LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class _Header:
    start: int
    """The number of lines above the header."""
    separator: str
    padded: bool
    """Whether spaces stand between a separator and an opening quote."""
    names: list[str]


def delimited_rows(
    path: Path, lines: Sequence[str], columns: Sequence[Column], optional: Sequence[Column]
) -> list[Row]:
    with _long_cells():
        header = _find_header(path, lines, columns)
        _, *records = _records(path, lines, header)
    wanted = [*columns, *optional]
    places = locate(f"{path}, line {header.start + 1}", header.names, wanted)
    width = max(index for index, name in enumerate(header.names) if label(name)) + 1
    rows = []
    for line, cells in records:
        if extra := [cell for cell in cells[width:] if label(cell)]:
            raise InputError(
                f"{path}, line {line}: {show(extra[0])} lies beyond the header's last column. "
                f"Put double quotes around cells that hold {header.separator!r}, "
                "or name the column."
            )
        if any(map(label, cells)):
            present = {name: cells[index] for name, index in places.items() if index < len(cells)}
            rows.append(Row(line, blank(wanted) | present))
    return rows


@contextmanager
def _long_cells() -> Iterator[None]:
    # The limit is global, and free text can be longer than its default.
    before = csv.field_size_limit(LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _find_header(path: Path, lines: Sequence[str], columns: Sequence[Column]) -> _Header:
    """The first line that names every column, split in the way that gives the most names."""
    declared = _DECLARATION.fullmatch(lines[0].rstrip("\r\n"))
    separators = declared[1] if declared else _SEPARATORS
    candidates = []
    for start in range(min(len(lines), _HEADER_WITHIN)):
        readings = [
            _Header(start, separator, padded, _first_record(lines[start:], separator, padded))
            for separator in separators
            for padded in (False, True)
        ]
        best = min(readings, key=lambda header: _misfit(header, columns))
        if not missing(best.names, columns):
            return best
        candidates.append(best)
    best = min(candidates, key=lambda header: _misfit(header, columns))
    absent = missing(best.names, columns)
    error = no_column(f"{path}, line {best.start + 1}", absent[0], best.names)
    if len(absent) < len(columns):
        raise error
    raise InputError(
        f"{error} The file needs a header row in its first {_HEADER_WITHIN} lines, "
        "with commas, semicolons, tabs or | between the names."
    )


def _misfit(header: _Header, columns: Sequence[Column]) -> tuple[int, int]:
    return len(missing(header.names, columns)), -len(header.names)


def _first_record(lines: Sequence[str], separator: str, padded: bool) -> list[str]:
    # A name may be wrapped over a few lines. They are cut short, so that a huge row is not split
    # in every way, and is left for `_records` to refuse.
    start = (line[:_LONGEST_HEADER] for line in lines[:10])
    return next(csv.reader(start, delimiter=separator, skipinitialspace=padded))


def _records(path: Path, lines: Sequence[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The header and each record after it, with the line on which it starts."""
    # Without strict=True, an unclosed quote would silently swallow the rows after it.
    reader = csv.reader(
        lines[header.start :],
        delimiter=header.separator,
        skipinitialspace=header.padded,
        strict=True,
    )
    line = header.start + 1
    try:
        for cells in reader:
            yield line, cells
            line = header.start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):  # The csv module has one type for all its errors.
            raise too_long(f"{path}, line {line}", "Look there for an unclosed quote. ") from None
        raise InputError(
            f"{path}, line {line}: a quoted cell does not end at a separator in "
            f'{show(lines[line - 1].rstrip())}. Close the quote, and write "" for a quote inside.'
        ) from None
