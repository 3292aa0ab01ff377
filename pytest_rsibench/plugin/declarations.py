"""The hooks that pytest is told of. Every pytest run imports this, so it stays light.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from pytest_rsibench.axes.measurement import Axis, Measurement
    from pytest_rsibench.contract import Suite
    from pytest_rsibench.plugin.runner import CheckRunner

RUNNER: pytest.StashKey[CheckRunner] = pytest.StashKey()


class Hooks:
    """What a conftest.py or another plugin can implement."""

    @staticmethod
    def pytest_rsi_axes() -> Iterable[Axis | str] | None:
        """Contribute axes, each an `Axis` or just a name.

        Marking a test `rsi_axis(name)` is enough to make an axis. Declaring it here gives it a
        title and a weight, and makes a composite gate fail if its tests ever go missing. A gate on
        the composite therefore needs each axis to be declared, here or by `--rsi-weight`.
        """

    @staticmethod
    def pytest_rsi_suites() -> Iterable[Suite] | Mapping[str, Suite] | None:
        """Contribute suites that `--rsi-suite` can name."""

    @staticmethod
    def pytest_rsi_measurement(measurement: Measurement) -> None:
        """Receive one figure of a check that passed, built-in or not.

        Called once for each, on the controller. The plugin gathers its own scores here too.
        """

    @staticmethod
    def pytest_rsi_report(config: pytest.Config, record: dict[str, Any]) -> None:
        """Receive the finished record, as in the JSON file. Called once, on the controller."""


class KeepEarlier(argparse.Action):
    """Stores the last `--rsi-system`, and lists them all in `rsi_systems_given`."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        setattr(namespace, self.dest, value)
        namespace.rsi_systems_given = [*getattr(namespace, "rsi_systems_given", ()), value]
