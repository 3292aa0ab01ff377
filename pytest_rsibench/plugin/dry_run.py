"""`--rsi-plan`: what a run would cost, in place of the run."""

import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.recording import Recorder
from pytest_rsibench.experiment.run import describe_plan
from pytest_rsibench.experiment.selection import Selection


class DryRun:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._lines: list[str] = []

    def take_selection(self, selection: Selection) -> None:
        Recorder(self._run, selection, ())  # It refuses what a real run would.
        self._lines = describe_plan(self._run, selection)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        writer = self._config.get_terminal_writer()
        writer.sep(
            "=", f"rsibench: plan, {self._run.experiment.facts.protocol} protocol", bold=True
        )
        writer.line("\n".join(self._lines))
        return True
