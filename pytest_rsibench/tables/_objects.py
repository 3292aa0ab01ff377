"""Makes a table of rows that are dicts: from JSON, from Parquet, or from Python itself.

The other readers and `read_rows` call it. A `Schema` keeps what a typed table, such as a data frame
or an Arrow table, says about its columns and its rows no longer show as Python values.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, time
from decimal import Decimal
from typing import Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.tables._rows import (
    DEEPEST_CELL,
    Row,
    Table,
    TableQuery,
    blank,
    candidates,
    groups,
    locate,
    missing,
    no_column,
)


@dataclass(frozen=True)
class Schema:
    """What a typed table says about its columns."""

    short_floats: Mapping[str, str] = field(default_factory=dict)
    """The NumPy type of each column whose floats have fewer than 64 bits."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each of Hugging Face's `ClassLabel` columns, the names of its numbers from 0."""

    def as_written(self, rows: Iterable[Any]) -> Iterator[Any]:
        """The rows, with a float32 such as 6.099999904632568 given as the 6.1 that was stored."""
        for row in rows:
            if self.short_floats:
                row = {**row}
                for name, kind in self.short_floats.items():
                    row[name] = shortest(row[name], kind)
            yield row


def schema_of(rows: Any) -> Schema:
    """The libraries are known by their attributes, and never imported."""
    if hasattr(rows, "iloc"):  # pandas comes first, since its columns are attributes too.
        return Schema(_short_floats(dict(rows.dtypes)))
    if hasattr(getattr(rows, "features", None), "arrow_schema"):
        return arrow_schema(rows.features.arrow_schema)
    if hasattr(rows, "to_pylist") and hasattr(rows, "schema"):
        return arrow_schema(rows.schema)
    if hasattr(rows, "iter_rows"):
        return Schema(_short_floats(dict(rows.schema)))
    return Schema()


def arrow_schema(schema: Any) -> Schema:
    labels = {}
    # Metadata that is missing, or in another form, only means that no labels are known.
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for name, feature in features.items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                labels[name] = tuple(map(str, feature["names"]))
    return Schema(_short_floats({column.name: column.type for column in schema}), labels)


def shortest(value: Any, kind: str) -> Any:
    """A value with each float as the shortest decimal that gives the same float of this type."""
    if isinstance(value, list | tuple):
        return [shortest(item, kind) for item in value]
    if isinstance(value, dict):
        return {key: shortest(item, kind) for key, item in value.items()}
    if not isinstance(value, float):
        return value
    import numpy  # Most tables have no use for it, and it is slow to import.

    with numpy.errstate(over="ignore"):
        short = numpy.dtype(kind).type(value)
    # A struct may hold longer floats beside the short ones.
    return float(str(short)) if float(short) == value else value


def _short_floats(types: Mapping[str, object]) -> dict[str, str]:
    found = {}
    for name, kind in types.items():
        # Arrow calls its 32-bit type "float".
        if re.search(r"float32|\bfloat\b(?!:)", str(kind), re.IGNORECASE):
            found[name] = "float32"
        elif re.search(r"float16|halffloat", str(kind), re.IGNORECASE):
            found[name] = "float16"
    return found


def object_table(query: TableQuery, objects: Iterable[tuple[int, Any]], *, unit: str) -> Table:
    """Logs mix kinds of row, so a column need only be in some of them."""
    if query.names:
        raise InputError(f"{query.path} names its own columns. Leave out `columns`.")
    shapes: dict[tuple[str, ...], dict[str, str]] = {}
    rows, used, empty = [], [], blank(query.wanted)
    for number, row in objects:
        place = f"{query.path}, {unit} {number}"
        if not isinstance(row, Mapping):
            raise InputError(f"{place}: {show(row)} has no named columns. Make each row an object.")
        if not isinstance(next(iter(row), ""), str):  # A DataFrame with no header has numbers.
            row = {str(key): cell for key, cell in row.items()}
        shape = tuple(row)
        keys = shapes.get(shape)
        if keys is None:
            found = locate(place, [*map(str, shape)], query.wanted)
            keys = shapes[shape] = {name: shape[index] for name, index in found.items()}
        rows.append(
            Row(number, empty | {name: _cell(row[key], place) for name, key in keys.items()})
        )
        used.append(keys)
    if not rows:
        raise InputError(f"{query.path} has no rows. Give at least two.")
    header = list(dict.fromkeys(str(key) for shape in shapes for key in shape))
    if absent := missing(header, query.columns):
        raise no_column(str(query.path), absent[0], header)
    names = _names(query, header, shapes.values())
    for row, keys in zip(rows, used, strict=True) if len(shapes) > 1 else ():
        row.cells.update({name: None for name in keys if keys[name] not in names[name]})
    return Table(query.path, tuple(rows), True, unit, tuple(header), names)


def _names(
    query: TableQuery, header: list[str], shapes: Iterable[dict[str, str]]
) -> dict[str, tuple[str, ...]]:
    """What the rows call each column. A last resort counts only if no row has a better name."""
    found = {}
    for column in query.wanted:
        some = groups(column)
        name, usual = some[0][0], some[:-1] if candidates(header, some[:-1]) else some
        keys = dict.fromkeys(keys[name] for keys in shapes if name in keys)
        if keys:
            found[name] = tuple(key for key in keys if candidates([key], usual))
    return found


def typed_table(query: TableQuery, rows: Iterable[Any], schema: Schema) -> Table:
    table = object_table(query, enumerate(schema.as_written(rows), 1), unit="row")
    return replace(table, labels=schema.labels)


def python_rows(rows: Any, name: str) -> Any:
    """pandas, polars, Arrow and Hugging Face are known by their methods, and never imported."""
    if hasattr(rows, "to_pylist"):
        return rows.to_pylist()
    if hasattr(rows, "iter_rows"):
        return rows.iter_rows(named=True)
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        return rows.astype(object).where(rows.notna(), None).to_dict("records")
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(
            f"{name} is {show(rows)}. Give a list of dicts, a DataFrame or a data set."
        )
    return rows


def _cell(value: Any, place: str) -> object:
    """NaN is how data frames write an empty cell."""
    plain = _plain(value, place)
    return None if isinstance(plain, float) and math.isnan(plain) else plain


def _plain(value: Any, place: str, depth: int = 0) -> object:
    """The value in JSON's types. `depth` counts the lists and objects around it."""
    if depth > DEEPEST_CELL:
        raise InputError(
            f"{place}: a cell is nested more than {DEEPEST_CELL} levels deep. Flatten it, or put "
            "it in a file of its own, with the path in the cell."
        )
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, list | tuple):
        return [_plain(item, place, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item, place, depth + 1) for key, item in value.items()}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | str):
        return str(value)
    if str(getattr(value, "dtype", "")) in ("float32", "float16"):
        return _plain(shortest(value.tolist(), str(value.dtype)), place, depth)
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), place, depth)
    raise InputError(
        f"{place}: {show(value)} is no text, number, list or object. Put it in a file of its own, "
        "with the path in the cell, or write a task."
    )
