"""Says how a table was read, before a run starts and in `check`."""

import textwrap
from typing import Any

from pytest_rsibench.contract.suite import DataFacts
from pytest_rsibench.reports.phrases import columns_text
from pytest_rsibench.reports.terminal import WIDTH
from pytest_rsibench.reports.text import visible
from pytest_rsibench.reports.timeline import short

_LONGEST = 600


def describe_data(data: DataFacts | None, example: tuple[Any, Any] | None) -> list[str]:
    """Describe the table that the suite was made from. The result is empty if there was none."""
    if data is None or example is None:
        return []
    given, expected = (short(value, _LONGEST) for value in example)
    rows = ", ".join(f"{total:,} {split}" for split, total in data.rows.items())
    lines = [
        *textwrap.wrap(visible(f"{columns_text(data)} Rows: {rows}.".strip()), WIDTH),
        "One training problem:" if "train" in data.rows else "One problem:",
        f"  the system sees  {given}",
        f"  expected         {expected}",
        # Not wrapped, so that a reference in one can be copied.
        *(f"Note: {message}" for message in data.notices.values()),
    ]
    return list(map(visible, lines))
