"""Finds the header and separator of a CSV or TSV file, and reads its rows or those of a sheet."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.tables._rows import (
    LONGEST_CELL,
    Column,
    Row,
    Table,
    TableQuery,
    blank,
    column_key,
    is_empty,
    label,
    locate,
    missing,
    no_column,
    too_long,
)
from pytest_rsibench.tables._text import split_lines

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
HEADER_WITHIN = 100
_LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class _Header:
    start: int
    """The number of lines above the header."""
    separator: str
    padded: bool
    """Whether spaces stand between a separator and an opening quote."""
    names: list[str]


def delimited_table(query: TableQuery, text: str) -> Table:
    lines = list(split_lines(text))
    with _long_cells():
        header = (_given_header if query.names else _find_header)(query, lines)
        records = _records(query.path, lines, header)
        if not query.names:
            next(records)
        return text_table(query, header.names, header.start + 1, records, "line")


def text_table(
    query: TableQuery,
    names: Sequence[str],
    line: int,
    records: Iterable[tuple[int, list[str]]],
    unit: str,
) -> Table:
    """The table of these records, below a header that has `names` and is at `line`."""
    places = locate(f"{query.path}, {unit} {line}", names, query.wanted)
    width = max(index for index, name in enumerate(names) if label(name)) + 1
    keys, empty = list(map(column_key, names[:width])), blank(query.wanted)
    # Only a row whose first cell is about as long as a name is looked at closely.
    lengths = {length for key in keys for length in range(len(key), len(key) + 8)}
    rows = []
    for line, cells in records:
        if extra := [cell for cell in cells[width:] if not is_empty(cell)]:
            raise InputError(
                f"{query.path}, {unit} {line}: {show(extra[0])} lies beyond the header's last "
                "column. Put double quotes around cells that hold the separator, or name the "
                "column."
            )
        if all(map(is_empty, cells)):
            continue
        if len(cells[0]) in lengths and _is_header(cells, keys):
            if _keys(cells[:width]) != keys:
                raise InputError(
                    f"{query.path}, {unit} {line}: the header is there again, in another order. "
                    "Give all the rows one order of columns."
                )
            continue
        present = {name: cells[index] for name, index in places.items() if index < len(cells)}
        rows.append(Row(line, empty | present))
    found = {name: (names[index].strip(),) for name, index in places.items()}
    header = tuple(name.strip() for name in names if label(name))
    return Table(query.path, tuple(rows), False, unit, header, found)


def _is_header(cells: list[str], keys: list[str]) -> bool:
    """Files that were joined have their header again, perhaps behind a byte-order mark."""
    return _keys(cells[:1])[0] in keys and sorted(_keys(cells[: len(keys)])) == sorted(keys)


def _keys(cells: list[str]) -> list[str]:
    return [column_key(cell).strip('"') for cell in cells]


@contextmanager
def _long_cells() -> Iterator[None]:
    # The limit is global, and free text can be longer than its default.
    before = csv.field_size_limit(LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _given_header(query: TableQuery, lines: Sequence[str]) -> _Header:
    """For a file without one: the separator that gives as many cells as there are names."""
    start = next(index for index, line in enumerate(lines) if line.strip())
    names = list(query.names or ())
    if absent := missing(names, query.columns):
        raise no_column(str(query.path), absent[0], names)
    widths = {
        mark: len(_first_record(lines[start : start + 1000], mark, False)) for mark in _SEPARATORS
    }
    fitting = [mark for mark, width in widths.items() if width == len(names)]
    if fitting:
        return _Header(start, fitting[0], False, names)
    raise InputError(
        f"{query.path}, line {start + 1} has {max(widths.values())} cells, but {len(names)} "
        "columns are named. Give a name for each."
    )


def _find_header(query: TableQuery, lines: Sequence[str]) -> _Header:
    """The first line that names every column, split in the way that gives the most names."""
    declared, columns = _DECLARATION.fullmatch(lines[0].rstrip("\r\n")), query.columns
    separators = declared[1] if declared else _SEPARATORS
    candidates = []
    for start in range(min(len(lines), HEADER_WITHIN)):
        readings = [
            _Header(
                start,
                separator,
                padded,
                _first_record(lines[start : start + 10], separator, padded),
            )
            for separator in separators
            for padded in (False, True)
        ]
        best = min(readings, key=lambda header: _misfit(header, columns))
        if not missing(best.names, columns):
            return best
        candidates.append(best)
    best = min(candidates, key=lambda header: _misfit(header, columns))
    absent = missing(best.names, columns)
    more = (
        f" The file needs a header row in its first {HEADER_WITHIN} lines, "
        "with commas, semicolons, tabs or | between the names."
    )
    place = f"{query.path}, line {best.start + 1}"
    if len(absent) < len(columns):
        more = ""  # It has some of the columns, so its header was found.
    raise no_column(place, absent[0], best.names, more)


def _misfit(header: _Header, columns: Sequence[Column]) -> tuple[int, int]:
    return len(missing(header.names, columns)), -len(header.names)


def _first_record(lines: Sequence[str], separator: str, padded: bool) -> list[str]:
    # A name may be wrapped over a few lines. They are cut short, so that a huge row is not split
    # in every way, and is left for `_records` to refuse.
    start = (line[:_LONGEST_HEADER] for line in lines)
    return next(csv.reader(start, delimiter=separator, skipinitialspace=padded))


def _records(
    path: Path | str, lines: Sequence[str], header: _Header
) -> Iterator[tuple[int, list[str]]]:
    """The header and each record after it, with the line on which it starts."""
    # Without strict=True, an unclosed quote would silently swallow the rows after it.
    reader = csv.reader(
        islice(lines, header.start, None),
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
