"""Reads the rows of a JSON Lines file, for `read_table`."""

import json
from collections.abc import Sequence
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.tables._rows import (
    LONGEST_CELL,
    Column,
    Row,
    blank,
    locate,
    missing,
    no_column,
    too_long,
)

_REMEDY = "Write one whole JSON object on each line."


def is_json_lines(path: Path, lines: Sequence[str]) -> bool:
    first = next(line for line in lines if line.strip())
    return path.suffix.lower() in {".json", ".jsonl", ".ndjson"} or first.lstrip().startswith('{"')


def json_rows(
    path: Path, lines: Sequence[str], columns: Sequence[Column], optional: Sequence[Column]
) -> list[Row]:
    """The file's rows. Logs mix kinds of row, so a column need only be in some of them."""
    wanted = [*columns, *optional]
    rows = []
    keys: dict[str, None] = {}
    for line, text in enumerate(lines, 1):
        # Concatenated files keep a byte-order mark at the start of each original file.
        if text := text.lstrip("\ufeff").strip():
            place = f"{path}, line {line}"
            fields = _object(place, text)
            if len(text) > LONGEST_CELL and any(map(_is_too_long, fields.values())):
                raise too_long(place)
            names = list(fields)
            present = {name: fields[names[at]] for name, at in locate(place, names, wanted).items()}
            rows.append(Row(line, blank(wanted) | present))
            keys |= dict.fromkeys(names)
    if absent := missing(list(keys), columns):
        raise no_column(str(path), absent[0], list(keys))
    return rows


def _object(place: str, text: str) -> dict[str, object]:
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg}: column {error.colno}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        raise InputError(f"{place}: {show(text)} is not JSON ({cause}). {_REMEDY}") from None
    if not isinstance(value, dict):
        raise InputError(f"{place}: {show(text)} is not a JSON object. {_REMEDY}")
    return value


def _is_too_long(cell: object) -> bool:
    if not isinstance(cell, str):
        cell = json.dumps(cell, ensure_ascii=False, separators=(",", ":"))
    return len(cell) > LONGEST_CELL


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"the key {show(key)} appears twice. Remove one.")
        fields[key] = value
    return fields
