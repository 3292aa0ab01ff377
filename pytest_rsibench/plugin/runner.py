"""Serves the fixtures, and attaches each check's figures to its report."""

import re
from collections.abc import Generator, Mapping
from functools import cached_property

import pytest

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.contract import Task
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.scheduler import Scheduler
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.plugin.check_result import CheckResult
from pytest_rsibench.plugin.items import check_of, is_check, parameters, topic_of
from pytest_rsibench.plugin.scorer import Scorer
from pytest_rsibench.reports.phrases import visible

_RESULT = pytest.StashKey[CheckResult]()


class CheckRunner:
    def __init__(self, config: pytest.Config, run: Run, jobs: Executor) -> None:
        self.run, self._config, self._jobs = run, config, jobs
        self._first_to_fail: dict[str, str] = {}
        self._started = hasattr(config, "workerinput")  # A worker is given only some of the checks.
        self.selection = Selection()
        self.scheduler: Scheduler

    def task(self, name: str) -> Task:
        if name not in self._tasks:
            pytest.skip("the reported protocol has no tasks")
        return self._tasks[name]

    def scorer(self, item: pytest.Item) -> Scorer:
        return Scorer(item, item.stash.setdefault(_RESULT, CheckResult()).measurements)

    @cached_property
    def _tasks(self) -> Mapping[str, Task]:
        return self.run.experiment.tasks()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        checks = list(filter(is_check, session.items))
        # A check waits for whole trials. --rsi-timeout is what limits those, call by call.
        if hasattr(self._config.hook, "pytest_timeout_set_timer"):
            for check in (check for check in checks if not check.get_closest_marker("timeout")):
                check.add_marker(pytest.mark.timeout(0))
        expected = [
            check_of(item)
            for item in checks
            if "rsi_system" in getattr(item, "fixturenames", ())
            and "rsi_seed" in parameters(item)
            and not any(map(item.get_closest_marker, ("skip", "skipif")))
        ]
        shared = hasattr(self._config, "workerinput")
        self.scheduler = Scheduler(self.run, self.selection, self._jobs, expected, shared=shared)
        self._config.add_cleanup(self.scheduler.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not self.run.request.stop_early or self._config.option.setuponly or not is_check(item):
            return
        self._start()
        if seeds := self.scheduler.early_stop.before(check_of(item).seed):
            item.stash[_RESULT] = CheckResult(settled_after=seeds)
            pytest.skip(f"settled after {seeds} seeds (--rsi-stop-early)")

    def _start(self) -> None:
        if not self._started:
            self.scheduler.start()
            self._started = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not is_check(item):
            return (yield)
        self._start()
        result = item.stash.setdefault(_RESULT, CheckResult())
        try:
            yield
        except (Unmeasurable, InputError) as error:
            problem = error
        else:
            if topic_of(item) and not result.measurements:
                pytest.fail("The test is marked rsi_axis, but never called rsi_score.", False)
            return None
        result.cause = visible(str(problem)).partition("\n")[0]
        if isinstance(problem, RunStopped):
            result.fatal, result.stopped_by = True, problem.stopped_by
            # An xdist worker would otherwise go on through the tests that it was already sent.
            item.session.shouldfail = result.cause
        # One cause gets one message, not one for each of a hundred checks.
        cause = re.sub(r"\d+", "", result.cause)
        first = self._first_to_fail.get(cause, item.nodeid)
        if not item.get_closest_marker("xfail"):  # Its failure would not fail the run.
            self._first_to_fail[cause] = first
        if first != item.nodeid and isinstance(problem, Unmeasurable):
            pytest.skip(f"nothing to measure, as in {first}")
        pytest.fail(visible(str(problem)), pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        if not {"rsi_system", "rsi_control"}.isdisjoint(pyfuncitem.fixturenames):
            self.run.experiment.facts.raise_failure()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # After a failed set-up too, so that a rerun starts with no figures.
        if _RESULT in item.stash and (report.when == "call" or not report.passed):
            item.stash[_RESULT].attach(report)
            del item.stash[_RESULT]
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self.scheduler.stop()
