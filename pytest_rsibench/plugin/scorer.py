"""The `rsi_score` fixture's value."""

from collections.abc import Mapping
from typing import Any, SupportsFloat

import msgspec
import pytest

from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.plugin.items import parameters, topic_of


class Scorer:
    """Records a check's figures. They count only if the check goes on to pass."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._measurements: list[Measurement] = []

    def __call__(self, value: SupportsFloat, out_of: SupportsFloat = 1.0, **details: Any) -> None:
        """Record `value` out of `out_of`. The mean of each numeric detail becomes a metric."""
        if not isinstance(value, SupportsFloat) or not isinstance(out_of, SupportsFloat):
            raise InputError(f"rsi_score takes numbers, not {show(value)} out of {show(out_of)}.")
        self._record(Reading(float(value), float(out_of), details))

    def _record(self, reading: Reading, controls: Mapping[str, Reading] | None = None) -> None:
        if (topic := topic_of(self._item)) is None:
            raise InputError('rsi_score needs an axis. Mark the test rsi_axis("name").')
        task = parameters(self._item).get("rsi_task")
        measurement = Measurement(
            axis=topic,
            value=None if reading.value is None else float(reading.value),
            out_of=float(reading.out_of),
            seed=parameters(self._item).get("rsi_seed"),
            task=getattr(task, "name", task),
            check=self._item.nodeid,
            details=_as_json(reading.details),
            controls={
                name: (theirs.value, theirs.out_of)
                for name, theirs in (controls or {}).items()
                if theirs.value is not None
            },
            reason=reading.reason,
        )
        self._measurements.append(measurement)


def _as_json(details: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> object:
        if not hasattr(value, "tolist"):
            raise InputError(f"rsi_score cannot put {show(value)} in a JSON record.")
        return value.tolist()

    try:
        return msgspec.json.decode(msgspec.json.encode(details, enc_hook=plain), type=dict)
    except (TypeError, UnicodeError) as error:
        raise InputError(
            f"rsi_score cannot put {show(details)} in a JSON record: {error}"
        ) from None
