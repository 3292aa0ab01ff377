"""Reads users' tables, as they are published and as spreadsheets save them.

`suites.data` calls it wherever a data suite is loaded, and so does the `contrast` command.
"""

from collections.abc import Sequence
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.tables._binary import parquet_table, workbook_table
from pytest_rsibench.tables._delimited import delimited_table
from pytest_rsibench.tables._json import is_json, json_table
from pytest_rsibench.tables._numbers import decimal_marks, is_number, numbers, readings, spells
from pytest_rsibench.tables._objects import python_rows, schema_of, typed_table
from pytest_rsibench.tables._rows import (
    Column,
    ColumnError,
    Row,
    SeveralTables,
    Table,
    TableQuery,
    column_key,
    is_empty,
    label,
    refuse,
)
from pytest_rsibench.tables._text import decode, read_bytes

__all__ = [
    "Column",
    "ColumnError",
    "Row",
    "SeveralTables",
    "Table",
    "column_key",
    "decimal_marks",
    "is_empty",
    "is_number",
    "label",
    "numbers",
    "read_rows",
    "read_table",
    "readings",
    "refuse",
    "spells",
]

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: Path,
    columns: Sequence[Column],
    optional: Sequence[Column] = (),
    *,
    encoding: str | None = None,
    names: Sequence[str] | None = None,
    part: str | None = None,
) -> Table:
    """The named columns of every row that is not empty.

    The header is found by `columns`, so whatever stands above it is passed over. `names` stand in
    for a header. `part` chooses a workbook's sheet, or a JSON document's key.
    """
    query, data = TableQuery(path, columns, optional, names, part), read_bytes(path)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        table = parquet_table(query, data)
    elif data.startswith(_WORKBOOK):
        table = workbook_table(query, data)
    else:
        text = decode(path, data, encoding)
        del data
        table = (json_table if is_json(path, text) else delimited_table)(query, text)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add the data below the header.")
    return table


def read_rows(
    rows: object, name: str, columns: Sequence[Column], optional: Sequence[Column] = ()
) -> Table:
    """As `read_table`, for dicts, a DataFrame or a data set. Messages call them `name`."""
    return typed_table(
        TableQuery(name, columns, optional), python_rows(rows, name), schema_of(rows)
    )
