"""The first steps of a run that has any rsi option, before the heavy imports."""

import sys

import pytest

from pytest_rsibench.plugin import options


def configure(config: pytest.Config) -> None:
    if options.read(config, "plan") and options.read(config, "system"):
        config.option.dist = "no"  # xdist's workers would run the tests.
    if options.read(config, "only"):
        from pytest_rsibench.plugin.only import OnlyChecks

        config.pluginmanager.register(OnlyChecks())


def begin(config: pytest.Config) -> None:
    options.refuse_empty(config)
    if options.read(config, "system"):
        _start(config)
    else:
        options.refuse_idle(config)


def _start(config: pytest.Config) -> None:
    from pytest_rsibench.executors.local import LocalJobs
    from pytest_rsibench.plan.limits import ImportContext

    root = config.invocation_params.dir
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    # The first job does its imports while this process does its own.
    local = LocalJobs(ImportContext(root, tuple(sys.path)))
    config.add_cleanup(local.close)

    from pytest_rsibench.plugin.startup import start

    start(config, local)
