"""Lists a data suite's held-out rows for the record, without showing what they hold.

`assembly` calls it wherever a data suite is loaded.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from pytest_rsibench.common.failures import printable
from pytest_rsibench.contract.data_facts import HeldOutRows
from pytest_rsibench.suites._data.examples import Example
from pytest_rsibench.suites._data.plain import canonical


def heldout_rows(examples: Iterable[Example]) -> list[HeldOutRows]:
    """One entry for each table that has held-out rows."""
    by_table: dict[int, list[Example]] = {}
    for example in examples:
        if example.split == "heldout":
            by_table.setdefault(id(example.table), []).append(example)
    listed = []
    for rows in by_table.values():
        rows.sort(key=lambda example: (example.line, example.key))
        table = rows[0].table
        listed.append(
            HeldOutRows(
                table=printable(Path(rows[0].path).name),
                unit=table.unit if table else "sample",
                positions=_ranges(example.line for example in rows),
                hashes="".join(map(_hash, rows)),
            )
        )
    return sorted(listed, key=lambda one: (one.table, one.hashes))


def _hash(example: Example) -> str:
    content = ascii((example.key, canonical(example.expected)))
    return hashlib.sha256(content.encode()).hexdigest()[:8]


def _ranges(numbers: Iterable[int]) -> str:
    """Write ascending numbers as in "2-5,9"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
