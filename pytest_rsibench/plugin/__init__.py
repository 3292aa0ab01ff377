"""The entry point: the options, hooks and fixtures that pytest is told of.

Every pytest run loads this, and each further module would cost it a millisecond. So they are
declared together, and what they do is imported only once it is asked for.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from pytest_rsibench import Axis, Measurement, Suite, Task, Trial
    from pytest_rsibench.plugin.runner import CheckRunner
    from pytest_rsibench.plugin.scorer import Scorer

OPTIONS = {
    "system": ("FACTORY", "the system to measure: pkg.module:name or path/file.py:name"),
    "suite": ("SUITE", "a suite's name, pkg.module:name, or a data file"),
    "control": ("ARM", "frozen, one-shot, deny:PART, deny:L3 or a factory"),
    "axes": ("A,B", "the axes to measure (default: all)"),
    "weight": ("AXIS=W", "an axis's weight in the composite (default: 1)"),
    "claims": ("A,B", "claims besides improves: compounds, recursive, or all"),
    "protocol": ("measured|reported", "insist on a protocol (default: as the system suits)"),
    "chain_axes": ("", "reported protocol: pass one system through all six axes"),
    "only": ("", "leave out every test that uses no rsi_ fixture"),
    "seeds": ("N", "how many seeds (default: 10)"),
    "first_seed": ("N", "the first of them (default: 0)"),
    "cycles": ("N", "training cycles (default: the suite's)"),
    "budget": ("N", "units per cycle (default: the suite's)"),
    "problems": ("N", "problems per task, in a cycle or an exam (default: the suite's)"),
    "checkpoints": ("N", "exams per phase, besides its start (default: 10)"),
    "plan": ("", "print the most trials, exams and calls that a run would make"),
    "min": ("AXIS=SCORE", "a gate on an axis, on `composite`, or on `all` axes"),
    "gate_on": ("score|lower", "gate on the score (default) or its interval's lower end"),
    "require": ("CLAIM", "a gate: this claim must be supported"),
    "baseline": ("RECORD", "a gate per axis: no significant drop from this earlier run"),
    "max_drop": ("SCORE", "the drop from the baseline that is allowed (default: 0)"),
    "jobs": ("N|auto", "how many trials and exams run at once (default: 1)"),
    "cluster": ("ADDRESS", "run them on this dask.distributed scheduler"),
    "timeout": ("SECONDS", "the longest that one call to the system may take"),
    "memory": ("SIZE", "the most memory that the system may use, such as 512M or 4G"),
    "forbid": ("network,subprocess", "what the system may not use"),
    "allow_write": ("PATH", "a place in the project where the system may write"),
    "dir": ("DIR", "where runs are kept (default: .rsibench)"),
    "keep": ("N", "how many runs keep their states; older ones, their record (default: 10)"),
    "resume": ("RUN", "go on with a run (default: this system's latest)"),
    "json": ("FILE", "write the record here too"),
    "html": ("FILE", "write a report as one page (needs the `html` extra)"),
    "markdown": ("FILE", "write a short report, for a pull request or a job summary"),
}
"""Each option's metavar and help. One with no metavar is a switch."""

REPEATABLE = {"control", "weight", "min", "require", "allow_write"}

RUNNER: pytest.StashKey[CheckRunner] = pytest.StashKey()


class Hooks:
    """What a conftest.py or another plugin can implement."""

    @staticmethod
    def pytest_rsi_axes() -> Iterable[Axis | str] | None:
        """Contribute axes, each an `Axis` or just a name.

        Marking a test `rsi_axis(name)` is enough to make an axis. Declaring it here gives it a
        title and a weight, and makes a composite gate fail if its tests ever go missing.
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
    return _runner(request).trial("system", rsi_seed)


@pytest.fixture
def rsi_control(request: pytest.FixtureRequest, rsi_seed: int) -> Trial:
    """The first control's trial at this seed, run on demand."""
    runner = _runner(request)
    return runner.trial(runner.run.request.controls[0], rsi_seed)


@pytest.fixture
def rsi_score(request: pytest.FixtureRequest) -> Scorer:
    """Call `rsi_score(value, out_of=1, **details)` to record a figure for the test's axis."""
    return _runner(request).scorer(request.node)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rsibench", "measuring self-improvement")
    for name, (metavar, text) in OPTIONS.items():
        key = f"rsi_{name}"
        if not metavar:
            group.addoption(flag(name), dest=key, action="store_true", default=None, help=text)
            parser.addini(key, text, type="bool", default=False)
        elif name in REPEATABLE:
            text += "; repeatable"
            group.addoption(flag(name), dest=key, action="append", metavar=metavar, help=text)
            parser.addini(key, text, type="args")
        else:
            bare: dict[str, Any] = {"nargs": "?", "const": "latest"} if name == "resume" else {}
            group.addoption(flag(name), dest=key, metavar=metavar, help=text, **bare)
            parser.addini(key, text, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rsi: a test that uses one of the rsi_ fixtures.")
    config.addinivalue_line(
        "markers", "rsi_axis(name): the axis that this test's rsi_score is for."
    )
    if _in_use(config):
        from pytest_rsibench.plugin.waking import configure

        configure(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if _in_use(session.config):
        from pytest_rsibench.plugin.waking import begin

        begin(session.config)


def flag(name: str) -> str:
    return f"--rsi-{name.replace('_', '-')}"


def _in_use(config: pytest.Config) -> bool:
    typed = any(config.getoption(f"rsi_{name}") is not None for name in OPTIONS)
    try:
        return bool(typed or config.getini("rsi_system") or config.getini("rsi_only"))
    except (TypeError, ValueError, pytest.UsageError):
        return True  # Reading it in earnest says what is wrong.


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
