"""Setting up a run of the measured protocol."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_rsibench import Suite, Task, Trial
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.executors.dispatcher import Dispatcher
from pytest_rsibench.executors.local import Executor
from pytest_rsibench.experiment.protocol import Facts
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.job.probes import (
    DEFAULT_SUITE,
    SuiteProbe,
    SystemFacts,
    SystemProbe,
    make_plan,
)
from pytest_rsibench.plan.arms import SYSTEM, Arm, parse_control
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.source_hashes import hash_files, source_files
from pytest_rsibench.plan.suite_source import SuiteSource, find_suite, installed_suites
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.accounts import Accounts, read_accounts
from pytest_rsibench.trials.forecast import Workload, forecast
from pytest_rsibench.trials.planner import Demand, Planner
from pytest_rsibench.trials.trial import TrialData


@dataclass(frozen=True)
class Measured:
    facts: Facts
    plan: Plan
    root: Path

    def trials(
        self, dispatcher: Dispatcher, demand: Demand, scratch: Callable[[], Path]
    ) -> Callable[[str, int], Trial]:
        planner = Planner(self.plan, dispatcher, demand)
        arms = {arm.name: arm for arm in (SYSTEM, *self.plan.controls)}
        return lambda arm, seed: Trial(TrialData(planner, arms[arm], seed), self.root, scratch)

    def tasks(self) -> Mapping[str, Task]:
        return {task.name: task for task in self.plan.suite.load(self.root).heldout}

    def accounts(self, store: Store) -> Accounts:
        return read_accounts(self.plan, store)

    def forecast(self, topics: Collection[str]) -> dict[str, Workload]:
        return forecast(self.plan, topics)


def prepare(
    config: pytest.Config, request: Request, system: SystemFacts, jobs: Executor, store: Store
) -> Measured:
    source = _suite_source(config, request.suite or system.suite or DEFAULT_SUITE)
    suite = jobs.run(SuiteProbe(source), store)
    sources, failure = dict(system.sources), system.failure
    # A broken factory has no parts for a knock-out to name; its checks will say why.
    controls = [
        Arm(name, "frozen") if failure else parse_control(name, system.levels)
        for name in request.controls
    ]
    for control in (arm.name for arm in controls if arm.kind == "factory"):
        theirs = jobs.run(SystemProbe(control, request.seeds[0], request.limits), store)
        sources, failure = sources | theirs.sources, failure or theirs.failure
    plan = make_plan(
        request.system, system, source, suite, request.seeds, request.sizes, request.limits
    )
    plan = replace(plan, controls=tuple(controls))
    facts = Facts(
        protocol="measured",
        checks="pytest_rsibench.plugin.checks",
        sizes=asdict(plan.sizes),
        system_sources=sources,
        failure=failure,
        suite=suite.name,
        split=suite.split,
        evaluator_sources=suite.sources | hash_files(_hook_files(config) if source.pickled else ()),
    )
    return Measured(facts, plan, config.invocation_params.dir)


def _suite_source(config: pytest.Config, name: str) -> SuiteSource:
    offered: dict[str, Suite] = {}
    for answer in config.hook.pytest_rsi_suites():
        given = answer.values() if isinstance(answer, Mapping) else answer
        suites: list[Any] = list(given) if isinstance(given, Iterable) else [None]
        if not all(isinstance(suite, Suite) for suite in suites):
            raise InputError(f"pytest_rsi_suites must return a list of suites, not {show(answer)}.")
        offered |= answer if isinstance(answer, Mapping) else {s.name: s for s in suites}
    if name in offered:
        return SuiteSource(name, _pickled(config, offered[name]))
    return find_suite(name, installed_suites() | {name: SuiteSource(name) for name in offered})


def _hook_files(config: pytest.Config) -> list[Path]:
    hooks = config.hook.pytest_rsi_suites.get_hookimpls()
    return source_files(Path(inspect.getfile(hook.function)) for hook in hooks)


def _pickled(config: pytest.Config, suite: Suite) -> bytes:
    """Jobs cannot import a conftest.py, so what was defined in one travels by value."""
    import cloudpickle

    with ExitStack() as stack:
        for plugin in config.pluginmanager.get_plugins():
            if inspect.ismodule(plugin) and str(plugin.__file__).endswith("conftest.py"):
                with suppress(ValueError):
                    cloudpickle.register_pickle_by_value(plugin)
                    stack.callback(cloudpickle.unregister_pickle_by_value, plugin)
        try:
            return bytes(cloudpickle.dumps(suite))
        except Exception as error:
            raise InputError(
                f"The suite {suite.name!r} cannot be pickled ({error}). Put it in a module, "
                "and name it as --rsi-suite=pkg.module:name."
            ) from None
