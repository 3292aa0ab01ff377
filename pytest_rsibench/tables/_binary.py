"""Reads Parquet files and workbooks, with the libraries of the extra `data`."""

import io
from dataclasses import replace
from datetime import date, time
from importlib import import_module
from typing import Any

from pytest_rsibench.common.failures import headline
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.tables._delimited import HEADER_WITHIN, text_table
from pytest_rsibench.tables._objects import arrow_schema, typed_table
from pytest_rsibench.tables._rows import Table, TableQuery, choose_part, missing, no_column


def parquet_table(query: TableQuery, data: bytes) -> Table:
    path = query.path
    parquet = _library("pyarrow.parquet", f"{path} is a Parquet file")
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        batches = file.iter_batches(use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        return typed_table(query, rows, arrow_schema(file.schema_arrow))
    except InputError:
        raise
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read ({headline(error)}). Get it again.") from None


def workbook_table(query: TableQuery, data: bytes) -> Table:
    """A sheet, read as the CSV file that it would be saved as."""
    calamine = _library("python_calamine", f"{query.path} is a workbook")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise InputError(
            f"{query.path} is no workbook that can be read ({error}). If it is a zip archive, "
            "unpack it."
        ) from None
    headers = {name: _header(query, rows) for name, rows in sheets.items()}
    fitting = [
        name for name in sheets if sheets[name] and not missing(headers[name][1], query.columns)
    ]
    name = choose_part(query, fitting, list(sheets), "sheet")
    start, names = headers[name]
    if absent := missing(names, query.columns):
        raise no_column(f"{query.path}, sheet {name!r}", absent[0], names)
    records = ((n, list(map(_text, row))) for n, row in enumerate(sheets[name], 1) if n > start)
    return replace(text_table(query, names, start, records, "row"), decimal=".")


def _header(query: TableQuery, rows: list[list[Any]]) -> tuple[int, list[str]]:
    """The number of the row that best names the columns, and its names."""
    if query.names or not rows:
        return 0, list(query.names or ())
    first = [(number, list(map(_text, row))) for number, row in enumerate(rows[:HEADER_WITHIN], 1)]
    return min(first, key=lambda one: (len(missing(one[1], query.columns)), one[1].count("")))


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, and so 0.1 + 0.2 as 0.3.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _library(module: str, why: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{why}. Install pytest-rsibench with its `data` extra.") from None
