"""The built-in checks as ordinary tests, collected as `rsibench::`. The scheduler does the work."""

from collections.abc import Callable
from types import ModuleType

import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import built_in_names
from pytest_rsibench.plugin.declarations import RUNNER
from pytest_rsibench.plugin.items import check_of
from pytest_rsibench.plugin.scorer import Scorer


def test_module(run: Run) -> ModuleType:
    """A module with a test for each axis and claim that was asked for, and one for the controls."""
    module = ModuleType(__name__)
    for name, split in built_in_names(run).items():
        is_control = name in run.request.controls
        parameter = "rsi_task" if split else None
        test = _test("control" if is_control else parameter)
        test.__name__ = f"test_{'control' if is_control else name}"
        marked = pytest.mark.rsi_axis(name)(test) if run.topic(name) == name else test
        setattr(module, test.__name__, marked)
    return module


def _test(parameter: str | None) -> Callable[..., None]:
    def test(request: pytest.FixtureRequest, rsi_system: object, rsi_score: Scorer) -> None:
        rsi_score._record(request.config.stash[RUNNER].scheduler.result(check_of(request.node)))

    return pytest.mark.usefixtures(parameter)(test) if parameter else test
