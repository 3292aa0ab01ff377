"""The suites that a conftest.py or another plugin offers through `pytest_rsi_suites`."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import pytest

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.experiment.measured import Offered
from pytest_rsibench.plan.references import Pickled, Reference


def offered_suites(config: pytest.Config) -> Offered:
    offered: dict[str, Suite] = {}
    for answer in config.hook.pytest_rsi_suites():
        given = answer.values() if isinstance(answer, Mapping) else answer
        suites: list[Any] = list(given) if isinstance(given, Iterable) else [None]
        if not all(isinstance(suite, Suite) for suite in suites):
            raise InputError(f"pytest_rsi_suites must return a list of suites, not {show(answer)}.")
        offered |= answer if isinstance(answer, Mapping) else {s.name: s for s in suites}
    return {name: partial(_reference, config, name, suite) for name, suite in offered.items()}


def _reference(config: pytest.Config, name: str, suite: Suite) -> Reference:
    """Jobs cannot import a conftest.py, so what was defined in one is pickled by value."""
    with ExitStack() as stack:
        for plugin in config.pluginmanager.get_plugins():
            if inspect.ismodule(plugin) and str(plugin.__file__).endswith("conftest.py"):
                with suppress(ValueError):
                    cloudpickle.register_pickle_by_value(plugin)
                    stack.callback(cloudpickle.unregister_pickle_by_value, plugin)
        try:
            data = cloudpickle.dumps(SimpleNamespace(value=suite, main={}))
        except Exception as error:
            raise InputError(
                f"The suite {suite.name!r} cannot be pickled ({error}). Put it in a module, "
                "and name it as --rsi-suite=pkg.module:name."
            ) from None
    hooks = config.hook.pytest_rsi_suites.get_hookimpls()
    files = tuple(Path(inspect.getfile(hook.function)) for hook in hooks)
    return Reference(name, "", "value", pickled=Pickled(data, files))
