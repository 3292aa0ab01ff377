"""The hooks that a conftest.py or another plugin can implement."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    import pytest

    from pytest_rsibench import Axis, Measurement, Suite


def pytest_rsi_axes() -> Iterable[Axis | str] | None:
    """Contribute axes, each an `Axis` or just a name.

    Marking a test `rsi_axis(name)` is enough to make an axis. Declaring it here gives it a title
    and a weight, and makes a composite gate fail if its tests ever go missing.
    """


def pytest_rsi_suites() -> Iterable[Suite] | Mapping[str, Suite] | None:
    """Contribute suites that `--rsi-suite` can name."""


def pytest_rsi_measurement(measurement: Measurement) -> None:
    """Receive one figure of a check that passed, built-in or not.

    Called once for each, on the controller. The plugin gathers its own scores here too.
    """


def pytest_rsi_report(config: pytest.Config, record: dict[str, Any]) -> None:
    """Receive the finished record, as it is in the JSON file. Called once, on the controller."""
