"""The built-in checks as ordinary tests, collected as `rsibench::`. The scheduler does the work."""

from collections.abc import Callable
from types import ModuleType

import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import subjects_of
from pytest_rsibench.plugin.declarations import RUNNER
from pytest_rsibench.plugin.items import check_of
from pytest_rsibench.plugin.runner import Scorer


def test_module(run: Run) -> ModuleType:
    """A module with a test for each axis and claim that was asked for, and one for the controls."""
    module = ModuleType(__name__)
    for subject in subjects_of(run):
        if subject.kind == "control":
            test = _test("control")
        else:
            test = _test("rsi_task" if subject.split else None)
        test.__name__ = subject.test_name
        if subject.kind == "axis":
            test = pytest.mark.rsi_axis(subject.name)(test)
        setattr(module, subject.test_name, test)
    return module


def _test(parameter: str | None) -> Callable[..., None]:
    def test(request: pytest.FixtureRequest, rsi_system: object, rsi_score: Scorer) -> None:
        rsi_score._record(request.config.stash[RUNNER].scheduler.result(check_of(request.node)))

    return pytest.mark.usefixtures(parameter)(test) if parameter else test
