"""The plugin's entry point: its fixtures, and the hooks that register it.

Every pytest run loads this, so what does the work is imported only once an option asks for it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from pytest_rsibench.option_table import GATES, OPTIONS, Switch
from pytest_rsibench.plugin import sources
from pytest_rsibench.plugin.declarations import RUNNER, Hooks, KeepEarlier

if TYPE_CHECKING:
    from pytest_rsibench.contract import Task
    from pytest_rsibench.plugin.runner import CheckRunner, Scorer
    from pytest_rsibench.trials.trial import Trial


@pytest.fixture
def rsi_seed(request: pytest.FixtureRequest) -> int:
    """Each seed of the run in turn."""
    _runner(request)
    return int(_parameter(request))


@pytest.fixture
def rsi_task(request: pytest.FixtureRequest) -> Task:
    """Each held-out task in turn."""
    return _runner(request).task(_parameter(request))


@pytest.fixture
def rsi_system(request: pytest.FixtureRequest, rsi_seed: int) -> Trial:
    """The system's trial at this seed, run on demand."""
    return _runner(request).trial(request.node, "system", rsi_seed)


@pytest.fixture
def rsi_control(request: pytest.FixtureRequest, rsi_seed: int) -> Trial:
    """The first control's trial at this seed, run on demand."""
    runner = _runner(request)
    return runner.trial(request.node, next(iter(runner.run.request.controls)), rsi_seed)


@pytest.fixture
def rsi_score(request: pytest.FixtureRequest) -> Scorer:
    """Call `rsi_score(value, out_of=1, **details)` to record a figure for the test's axis.

    `value` is a number, or a mapping from the ids in `Trial.attempts()` to numbers.
    """
    return _runner(request).scorer(request.node)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rsibench", "measuring self-improvement")
    special: dict[str, dict[str, Any]] = {
        "resume": {"nargs": "?", "const": "latest"},
        "system": {"action": KeepEarlier},
    }
    for option in OPTIONS.values():
        text, key = option.help, option.key
        if option.default is not None:
            text += f" (default: {str(option.default).removesuffix('.0')})"
        if isinstance(option.kind, Switch):
            group.addoption(option.flag, dest=key, action="store_true", default=None, help=text)
            parser.addini(key, text, type="bool", default=False)
        elif option.repeats:
            text += "; repeatable"
            group.addoption(
                option.flag, dest=key, action="append", metavar=option.metavar, help=text
            )
            ini_type: Any = "linelist" if option.repeats == "lines" else "args"
            parser.addini(key, text, type=ini_type)
        else:
            more = special.get(option.name, {})
            group.addoption(option.flag, dest=key, metavar=option.metavar, help=text, **more)
            parser.addini(key, text, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rsi: a test that uses one of the rsi_ fixtures.")
    config.addinivalue_line(
        "markers", "rsi_axis(name): the axis that this test's rsi_score is for."
    )
    if _in_use(config):
        from pytest_rsibench.plugin.startup import configure

        configure(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if _in_use(session.config):
        from pytest_rsibench.plugin.startup import begin

        begin(session.config)


def _in_use(config: pytest.Config) -> bool:
    typed = any(config.getoption(option.key) is not None for option in OPTIONS.values())
    if typed or sources.overrides(config):
        return True
    if sources.unknown_keys(config) or sources.one_dash_flags(config):
        return True
    # A gate must be named as not run, even if there is no system.
    keys = sources.configured(config)
    if any(OPTIONS[name].key in keys for name in ("system", "results", *GATES)):
        return True
    try:
        return bool(config.getini("rsi_only"))
    except (TypeError, ValueError, pytest.UsageError):
        return True  # Reading the options in full will say what is wrong.


def _runner(request: pytest.FixtureRequest) -> CheckRunner:
    if RUNNER not in request.config.stash:
        pytest.skip("no system to measure: pass --rsi-system=pkg:factory")
    return request.config.stash[RUNNER]


def _parameter(request: pytest.FixtureRequest) -> Any:
    if not hasattr(request, "param"):
        pytest.fail(
            f"{request.fixturename} is parametrized, so it must be an argument of a plain pytest "
            "test, and cannot be used by a unittest class or through getfixturevalue().",
            pytrace=False,
        )
    return request.param
