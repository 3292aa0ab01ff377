"""Writes rows as CSV or JSON Lines, for `export` and `compare`."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_rsibench.common.secrets import Mask, data_without_secrets, masker
from pytest_rsibench.reports.text import visible
from pytest_rsibench.store.answers import as_text

Row = Mapping[str, Any]

# A spreadsheet would run such a cell as a formula, unless it is just a number.
_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?!\d+(\.\d+)?([eE][+-]?\d+)?\Z)|\t")


def as_csv(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """A cell that is no text, number or None is written as JSON."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    mask = masker()
    writer.writerow(_cell(column, mask) for column in columns)
    writer.writerows([_cell(row[column], mask) for column in columns] for row in rows)
    return buffer.getvalue().encode()


def as_json_lines(rows: Iterable[Row]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in masked_rows(rows)).encode()


def masked_rows(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """The rows, with no secret in any cell."""
    mask = masker()
    return [
        {column: data_without_secrets(cell, mask) for column, cell in row.items()} for row in rows
    ]


def _cell(value: object, mask: Mask) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = visible(as_text(value), mask)
    return f"'{text}" if _FORMULA.match(text) else text
