"""Reads the rows of JSON Lines, or of a JSON document that holds a list of objects."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.tables._objects import object_table
from pytest_rsibench.tables._rows import (
    DEEPEST_CELL,
    LONGEST_CELL,
    Table,
    TableQuery,
    choose_part,
    missing,
    too_long,
)
from pytest_rsibench.tables._text import split_lines

_LINES = {".jsonl", ".ndjson"}
_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_OBJECT_THEN_MORE = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")
_REMEDY = "Write one whole JSON object on each line."


def is_json(path: Path, text: str) -> bool:
    return _suffix(path) in {".json", *_LINES} or bool(_START.match(text))


def json_table(query: TableQuery, text: str) -> Table:
    if _OBJECT_THEN_MORE.match(text):
        return object_table(query, _lines(query, text), unit="line")
    remedy = _REMEDY if _suffix(query.path) in _LINES else "Mend it, or export it again."
    document = _parse(str(query.path), text, remedy, in_line=False)
    rows = _rows_of(query, document)
    unit = "line" if rows and rows[0] is document else "row"
    if len(text) > LONGEST_CELL:
        _check_sizes(query, enumerate(rows, 1), unit)
    table = object_table(query, enumerate(rows, 1), unit=unit)
    return replace(table, document_keys=tuple(document) if isinstance(document, dict) else ())


def _suffix(path: Path | str) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def _lines(query: TableQuery, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(split_lines(text), 1):
        # Concatenated files keep a byte-order mark at the start of each original file.
        if line := line.lstrip("\ufeff").strip():
            place = f"{query.path}, line {number}"
            row = _parse(place, line, _REMEDY, in_line=True)
            if not isinstance(row, dict):
                raise InputError(f"{place}: {show(line)} is not a JSON object. {_REMEDY}")
            if len(line) > LONGEST_CELL:
                _check_sizes(query, [(number, row)], "line")
            yield number, row


def _rows_of(query: TableQuery, document: object) -> list[Any]:
    if isinstance(document, list):
        return _unnested(query, document)
    lists = dict(_lists(document))
    is_row = isinstance(document, dict) and not missing(list(document), query.columns)
    if is_row or not lists:
        if isinstance(document, dict) and all(
            isinstance(x, dict | list) for x in document.values()
        ):
            raise InputError(
                f"{query.path} holds columns, or rows by key, and not a list of rows. Export a "
                'list of objects: in pandas, to_json(orient="records").'
            )
        return [document]
    lists = {key: _unnested(query, rows) for key, rows in lists.items()}
    fitting = [key for key, rows in lists.items() if not missing(list(rows[0]), query.columns)]
    longest_first = sorted(lists, key=lambda key: -len(lists[key]))
    return lists[choose_part(query, fitting, longest_first, "key")]


def _unnested(query: TableQuery, rows: list[Any]) -> list[Any]:
    """The rows themselves or, if only those have the columns, the rows that are nested in them.

    SQuAD has articles, which hold paragraphs, which hold questions. A nested row gets the other
    fields of the rows around it, so each question has its paragraph's context.
    """
    level = rows
    while level and all(isinstance(row, dict) for row in level):
        if not missing(list({key for row in level for key in row}), query.columns):
            return level
        keys = {key for row in level for key, cell in row.items() if _is_list_of_objects(cell)}
        if len(keys) != 1:
            break
        [key] = keys
        level = [row for outer in level for row in _nested_rows(outer, key)]
    return rows


def _nested_rows(outer: dict[str, Any], key: str) -> list[Any]:
    around = {name: cell for name, cell in outer.items() if name != key}
    inner = outer[key] if _is_list_of_objects(outer.get(key)) else []
    return [around | row for row in inner]


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, dict) for x in value)


def _lists(value: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Each list of objects in a document, by its keys joined with dots."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value
    if isinstance(value, dict) and depth < DEEPEST_CELL:
        for key, item in value.items():
            yield from _lists(item, f"{path}.{key}" if path else key, depth + 1)


def _parse(place: str, text: str, remedy: str, *, in_line: bool) -> object:
    try:
        return _DECODER.decode(text)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except json.JSONDecodeError as error:
        place += "" if in_line else f", line {error.lineno}"
        text = text if in_line else text[max(error.pos - 30, 0) : error.pos + 30]
        cause = f"{error.msg}: column {error.colno}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{place}: {show(text)} is not JSON ({cause}). {remedy}")


def _check_sizes(query: TableQuery, rows: Any, unit: str) -> None:
    for number, row in rows:
        if isinstance(row, dict) and any(map(_is_too_long, row.values())):
            raise too_long(f"{query.path}, {unit} {number}")


def _is_too_long(cell: object) -> bool:
    if not isinstance(cell, str):
        cell = json.dumps(cell, ensure_ascii=False, separators=(",", ":"))
    return len(cell) > LONGEST_CELL


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError(f"the key {show(key)} appears twice. Remove one.")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
