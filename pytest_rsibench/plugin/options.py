"""Reads what a project asks for through pytest: the options, and the suites that its hooks offer.

Each option is a flag, and a key in pytest's configuration file.
"""

import inspect
import shlex
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import pytest

from pytest_rsibench.common.secrets import remember, without_secrets
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.experiment.measured import Offered
from pytest_rsibench.experiment.options import Options, refuse_empty_value
from pytest_rsibench.option_table import GATES, OPTIONS, Switch, flag
from pytest_rsibench.plan.arms import NAMED
from pytest_rsibench.plan.references import Pickled, Reference
from pytest_rsibench.plugin import sources
from pytest_rsibench.reports.text import visible

_ADD_SYSTEM = "Add --rsi-system=pkg:factory."


def read(config: pytest.Config) -> Options:
    options = Options(
        given={name: config.getoption(f"rsi_{name}") for name in OPTIONS},
        root=config.invocation_params.dir,
        in_file={name: _in_file(config, name) for name in OPTIONS},
        file_folder=config.inipath.parent if config.inipath else None,
        spell=flag,
    )
    remember([options.given, options.in_file, " ".join(map(str, config.invocation_params.args))])
    return options.after_cancelling()


def _in_file(config: pytest.Config, name: str) -> Any:
    """The configuration file's value, in the form that the command line would give it."""
    key, is_switch = OPTIONS[name].key, isinstance(OPTIONS[name].kind, Switch)
    try:
        value = config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        # Newer versions of pytest wrap the first two in the third.
        cause = error.__cause__ or error
        if is_switch or not isinstance(cause, TypeError):
            raise pytest.UsageError(visible(f"{key} in the configuration file: {cause}.")) from None
        value = _from_toml(config, key)
    if is_switch or value is None:
        return value
    if name == "control" and isinstance(value, list):
        return [control for line in value for control in _controls(str(line))]
    words = list(map(str, value if isinstance(value, list) else [value]))
    return words if OPTIONS[name].repeats else ",".join(words)


def _controls(line: str) -> list[str]:
    """A line may name several controls. But one control's arguments or path may have spaces."""
    words = [line] if "(" in line else shlex.split(line)
    return words if all(":" in word or word in NAMED for word in words) else [line]


def _from_toml(config: pytest.Config, key: str) -> object:
    """pytest allows a key one type, but `rsi_seeds = 5` and `rsi_seeds = "5"` are both clear."""
    import tomllib

    assert config.inipath is not None
    document = tomllib.loads(config.inipath.read_text(encoding="utf-8"))
    table = document.get("tool", document)["pytest"]
    return table.get("ini_options", table)[key]


def refuse_misspelt(config: pytest.Config) -> None:
    """pytest only warns of an unknown key, and says nothing of a flag with one dash."""
    for key in sources.unknown_keys(config):
        nearest = suggest(key, [option.key for option in OPTIONS.values()])
        raise InputError(f"There is no configuration key {show(key)}. {nearest}")
    for word in sources.one_dash_flags(config):
        nearest = suggest(f"-{word}", [option.flag for option in OPTIONS.values()])
        raise InputError(f"{show(word)} has one dash, so pytest reads it as its own -r. {nearest}")


def refuse_empty(config: pytest.Config, given: Options) -> None:
    """`--rsi-min=$UNSET` in a CI script would switch the gate off in silence."""
    given.refuse_empty()
    written, overrides = sources.configured(config), sources.overrides(config)
    for option in OPTIONS.values():
        value = written.get(option.key)
        if option.repeats and "" in (given.in_file.get(option.name) or ()):
            value = ""  # It was written as a pair of quotes, which pytest has taken off.
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and option.key not in overrides:
                item = item.rstrip().removesuffix(",")  # A list in a file may end in a comma.
            refuse_empty_value(option, item, option.key)


def refuse_idle(config: pytest.Config, given: Options) -> None:
    """Refuse what would do nothing in silence, in a run that has no system to measure."""
    typed = [word.partition("=")[0] for word in sources.typed(config)]
    overrides = sources.overrides(config)
    for name, option in OPTIONS.items():
        if not given.value(name):
            continue
        is_flag = given.given.get(name) is not None
        if option.needs_system and option.flag in typed:
            raise InputError(f"{option.flag} needs a system. {_ADD_SYSTEM}")
        if name in GATES and is_flag:
            raise InputError(
                f"{option.flag} needs a system. {_ADD_SYSTEM} If only some runs have one, move the "
                f"gate from addopts or PYTEST_ADDOPTS to the configuration key {option.key}."
            )
        if name in GATES and option.key in overrides:
            raise InputError(f"-o {option.key} needs a system. {_ADD_SYSTEM}")


def gates_not_run(given: Options) -> list[str]:
    """Lines that name the configuration's gates, in a run that has no system to measure."""
    gates = [f"{OPTIONS[name].key} = {given.text(name)}" for name in GATES if given.text(name)]
    if not gates:
        return []
    line = f"rsibench: gates not run, as there is no system: {'; '.join(gates)}. {_ADD_SYSTEM}"
    return [visible(without_secrets(line))]


def overridden(config: pytest.Config) -> list[str]:
    """Lines that say which system is measured, if `--rsi-system` was given different values."""
    used = config.getoption("rsi_system")
    given = dict.fromkeys(getattr(config.option, "rsi_systems_given", ()))
    others = ", ".join(system for system in given if system != used)
    if not others:
        return []
    return [
        visible(
            f"--rsi-system was given more than once. Using the last, {used}, and not {others}."
        ),
        "To rank several systems, run each and use `pytest-rsibench compare`.",
    ]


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
