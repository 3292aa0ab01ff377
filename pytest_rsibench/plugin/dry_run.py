"""`--rsi-plan`: what a run would cost, in place of the run."""

import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.recording import initial_record
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.reports.terminal import table


class DryRun:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._topics: set[str] = set()

    def take_selection(self, selection: Selection) -> None:
        initial_record(self._config, self._run, selection)  # It refuses what a real run would.
        self._topics = selection.topics

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        experiment, seeds = self._run.experiment, len(self._run.request.seeds)
        if failure := experiment.facts.failure:
            raise pytest.UsageError(failure)
        work = experiment.forecast(self._topics) if self._topics else {}
        rows = {arm: [figure * seeds for figure in figures] for arm, figures in work.items()}
        rows["total"] = [sum(row[column] for row in rows.values()) for column in range(5)]
        cells = [[arm, *(f"{figure:,}" for figure in row)] for arm, row in rows.items()]
        writer = self._config.get_terminal_writer()
        writer.sep("=", f"rsibench: plan, {experiment.facts.protocol} protocol", bold=True)
        writer.line(f"The most that the built-in checks would run, over {seeds} seeds:\n")
        for line in table(
            [["arm", "trials", "modify", "units", "exams", "solve"], *cells], "<>>>>>"
        ):
            writer.line(line)
        writer.line("\nNothing was run. Arms and states that turn out equal share their work.")
        if "agg" in self._topics and experiment.facts.suite:
            writer.line(
                "If the suite takes goals, `solve` allows for one from every unit of budget."
            )
        return True
