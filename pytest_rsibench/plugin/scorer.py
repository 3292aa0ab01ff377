"""The `rsi_score` fixture's value."""

from typing import Any, SupportsFloat

import pytest

from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.plugin.items import check_of, parameters, topic_of


class Scorer:
    """Records a check's figures. They count only if the check goes on to pass."""

    def __init__(self, item: pytest.Item, measurements: list[Measurement]) -> None:
        self._item, self._measurements = item, measurements

    def __call__(self, value: SupportsFloat, out_of: SupportsFloat = 1.0, **details: Any) -> None:
        """Record `value` out of `out_of`. The mean of each numeric detail becomes a metric."""
        if not isinstance(value, SupportsFloat) or not isinstance(out_of, SupportsFloat):
            raise InputError(f"rsi_score takes numbers, not {show(value)} out of {show(out_of)}.")
        self._record(Reading(float(value), float(out_of), details))

    def _record(self, reading: Reading) -> None:
        item = self._item
        topic = topic_of(item)
        if topic is None:
            raise InputError('rsi_score needs an axis. Mark the test rsi_axis("name").')
        seed = parameters(item).get("rsi_seed")
        self._measurements.append(reading.of(topic, item.nodeid, seed, check_of(item).task))
