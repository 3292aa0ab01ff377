"""The pytest entry point.

Every pytest run loads this, so it imports nothing heavy until a system is named.

PYTEST_DONT_REWRITE
"""

import sys

import pytest

from pytest_rsibench.plugin import hookspecs, options
from pytest_rsibench.plugin.fixtures import rsi_control, rsi_score, rsi_seed, rsi_system, rsi_task

__all__ = ["rsi_control", "rsi_score", "rsi_seed", "rsi_system", "rsi_task"]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rsi: a test that uses one of the rsi_ fixtures.")
    config.addinivalue_line(
        "markers", "rsi_axis(name): the axis that this test's rsi_score is for."
    )
    if options.read(config, "plan") and options.read(config, "system"):
        config.option.dist = "no"  # xdist's workers would run the tests.
    if options.read(config, "only"):
        from pytest_rsibench.plugin.only import OnlyChecks

        config.pluginmanager.register(OnlyChecks())


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    options.refuse_empty(session.config)
    if options.read(session.config, "system"):
        _start(session.config)
    else:
        options.refuse_idle(session.config)


def _start(config: pytest.Config) -> None:
    from pytest_rsibench.trials.executors import LocalJobs
    from pytest_rsibench.trials.process.limits import Site

    root = config.invocation_params.dir
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    # The first job does its imports while this process does its own.
    local = LocalJobs(Site(root, tuple(sys.path)))
    config.add_cleanup(local.close)

    from pytest_rsibench.plugin.startup import start

    start(config, local)
