"""The process that gathers every check's figures, and ends the run with a record."""

import json
import time
from collections.abc import Callable, Generator

import pytest
from msgspec.structs import replace

from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.experiment.protocol import Run, manifest
from pytest_rsibench.experiment.recording import initial_record
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.plan.source_hashes import changed_files
from pytest_rsibench.plugin import publishing
from pytest_rsibench.plugin.check_result import CheckTally
from pytest_rsibench.plugin.progress import Progress
from pytest_rsibench.record import files
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import terminal
from pytest_rsibench.store.run_folder import RunFolder, clear_out


class Controller:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._folder = RunFolder(run.store)
        self._started = time.monotonic()
        self._initial: Record | None = None
        self._tally = CheckTally(Selection())
        self._measurements: list[Measurement] = []
        self._mishap: str | None = None
        self._record: Record | None = None
        self._written: list[str] = []
        self._stop_progress: Callable[[], None] = lambda: None
        self._session: pytest.Session

    def take_selection(self, selection: Selection) -> None:
        """Called once the tests are collected; under xdist, once for each worker."""
        if self._initial is None:
            self._initial = initial_record(self._config, self._run, selection)
            self._tally = CheckTally(selection)
            if selection.selected and self._will_run():
                self._begin(selection)

    def _begin(self, selection: Selection) -> None:
        request, experiment = self._run.request, self._run.experiment
        self._folder.open(manifest(request, experiment.facts, self._run.context.root))
        clear_out(request.folder, request.keep)  # Now too, as a run that is killed has no end.
        work = experiment.forecast(selection.topics).values()
        progress = Progress(
            self._run.store.events.path,
            trials=len(request.seeds) * sum(arm.trials for arm in work),
            cycles=len(request.seeds) * sum(arm.cycles for arm in work),
            checked=lambda: self._tally.heard / len(selection.selected),
        )
        if self._config.pluginmanager.has_plugin("terminalreporter"):
            self._config.pluginmanager.register(progress)
            self._stop_progress = progress.start()

    def note_stop(self, why: str) -> None:
        """Something happened that no gate may pass after, unless every check finishes anyway."""
        self._mishap = self._mishap or why

    def _will_run(self) -> bool:
        option = self._config.option
        uncollected = self._session.testsfailed and not option.continue_on_collection_errors
        stops = uncollected and not self._config.pluginmanager.has_plugin("dsession")
        return not (stops or option.collectonly or option.setuponly or option.showfixtures)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if outcome := self._tally.take(report):
            for measurement in outcome.measurements:
                self._config.hook.pytest_rsi_measurement(measurement=measurement)
            if outcome.fatal and outcome.cause:
                self.note_stop(outcome.cause)
                publishing.stop(self._session, outcome.cause)

    def pytest_rsi_measurement(self, measurement: Measurement) -> None:
        self._measurements.append(measurement)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        ending = "Some checks never reported."
        try:
            return (yield)
        except BaseException as error:
            # xdist ends a run at --maxfail with a KeyboardInterrupt of its own.
            most = self._config.option.maxfail
            failed = session.shouldfail or (most and session.testsfailed >= most)
            interrupted = isinstance(error, KeyboardInterrupt) and not failed
            ending = "The run was interrupted." if interrupted else "pytest stopped early."
            raise
        finally:
            # Gates must be logged here: by session finish, the exit status is settled.
            if self._folder.is_open:
                self._conclude(session, ending)

    def _conclude(self, session: pytest.Session, ending: str) -> None:
        self._stop_progress()
        self._folder.make_room()
        self._record = record = assess(self._raw_record(ending))
        self._written = publishing.write_files(session, record, self._folder, self._run.request)
        if changed := record.provenance.evaluator_changed:
            self._folder.taint(changed)
        elif record.stopped:
            self._written.append(f"Go on with: --rsi-resume={self._run.store.folder.name}")
        publishing.log_gates(session, record)
        publishing.add_junit_properties(self._config, record)
        self._config.hook.pytest_rsi_report(
            config=self._config, record=json.loads(files.encode(record))
        )

    def _raw_record(self, ending: str) -> Record:
        assert self._initial is not None
        record, facts = self._initial, self._run.experiment.facts
        accounts = self._run.experiment.accounts(self._run.store)
        record.provenance.seconds = round(time.monotonic() - self._started, 3)
        record.provenance.system_changed = changed_files(facts.system_sources)
        record.provenance.evaluator_changed = changed_files(facts.evaluator_sources)
        mishap = None if self._tally.all_finished else self._mishap
        return replace(
            record,
            stopped=mishap or (None if self._tally.all_heard else ending),
            failures=accounts.failures,
            budget=accounts.budget,
            signs=accounts.signs,
            checks=self._tally.tallies(),
            measurements=self._measurements,
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None, None, None]:
        # Last, so that it is what stays on the screen.
        yield
        if self._record is not None:
            writer = self._config.get_terminal_writer()
            for title, lines in terminal.sections(self._record).items():
                writer.sep("=", title, bold=True)
                for text, style in lines:
                    writer.line(text, **dict.fromkeys(style.split(), True))
            writer.line("\n".join(["", *self._written]))

    def pytest_unconfigure(self) -> None:
        if self._folder.is_open:
            self._folder.close()
            clear_out(self._run.request.folder, self._run.request.keep)
