"""What a typed table says about its columns, and its rows as Python values no longer show.

`_objects` and `_binary` call it for data frames, Arrow tables, Hugging Face data sets and Parquet.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Schema:
    short_floats: Mapping[str, str] = field(default_factory=dict)
    """The NumPy type of each column whose floats have fewer than 64 bits."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each of Hugging Face's `ClassLabel` columns, the names of its numbers from 0."""

    def as_written(self, rows: Iterable[Any]) -> Iterator[Any]:
        """The rows, with a float32 such as 6.099999904632568 given as the 6.1 that was stored."""
        for row in rows:
            mended = {name: shortest(row[name], kind) for name, kind in self.short_floats.items()}
            yield {**row, **mended} if mended else row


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
