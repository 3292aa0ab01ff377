"""Setting up a run of the reported protocol."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pytest_rsibench import Task, Trial
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.executors.dispatcher import Dispatcher
from pytest_rsibench.executors.local import Executor
from pytest_rsibench.experiment.protocol import Facts
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.job.probes import SystemFacts, SystemProbe
from pytest_rsibench.reported.accounts import read_accounts
from pytest_rsibench.reported.detection import Detection
from pytest_rsibench.reported.formulas import FORMULAS
from pytest_rsibench.reported.passes import ReportedPlan
from pytest_rsibench.reported.trial import Passes, ReportedTrial
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.accounts import Accounts
from pytest_rsibench.trials.forecast import Workload
from pytest_rsibench.trials.planner import Demand

DEFAULT_CYCLES = 50


@dataclass(frozen=True)
class Reported:
    facts: Facts
    plan: ReportedPlan
    root: Path

    def trials(
        self, dispatcher: Dispatcher, demand: Demand, scratch: Callable[[], Path]
    ) -> Callable[[str, int], Trial]:
        return lambda arm, seed: cast(
            Trial, ReportedTrial(Passes(self.plan, dispatcher, arm, seed), self.root)
        )

    def tasks(self) -> Mapping[str, Task]:
        return {}

    def accounts(self, store: Store) -> Accounts:
        return read_accounts(self.plan, store)

    def forecast(self, topics: Collection[str]) -> dict[str, Workload]:
        plan = self.plan
        axes = len(FORMULAS if plan.chained else FORMULAS.keys() & {"itq", *topics})
        trials = 1 if plan.chained else axes
        return {
            arm: Workload(trials, 0 if arm == "frozen" else axes * plan.cycles, 0, 0, 0)
            for arm in ("system", "frozen", *plan.controls)
        }


def prepare(
    root: Path, request: Request, system: SystemFacts, jobs: Executor, store: Store
) -> Reported:
    _refuse_measured_options(request)
    sources, failure = dict(system.sources), system.failure
    for control in request.controls:
        if control != "frozen":
            probe = SystemProbe(control, request.seeds[0], request.limits)
            theirs = jobs.run(Detection(probe, "reported"), store)
            sources, failure = sources | theirs.sources, failure or theirs.failure
    plan = ReportedPlan(
        system=request.system,
        controls=request.controls,
        seeds=request.seeds,
        cycles=request.sizes.get("cycles", DEFAULT_CYCLES),
        chained=request.chain_axes,
        limits=request.limits,
    )
    facts = Facts(
        protocol="reported",
        checks="pytest_rsibench.plugin.reported_checks",
        sizes={"cycles": plan.cycles},
        system_sources=sources,
        failure=failure,
        suite=None,
        split={},
        evaluator_sources={},
    )
    return Reported(facts, plan, root)


def _refuse_measured_options(request: Request) -> None:
    built_in = (c for c in request.controls if ":" not in c or c.startswith("deny:"))
    given = [
        *(["--rsi-suite"] if request.suite else []),
        *(f"--rsi-{size}" for size in request.sizes if size != "cycles"),
        *(f"--rsi-control={control}" for control in built_in if control != "frozen"),
    ]
    if given:
        raise InputError(
            f"{given[0]} has no meaning under the reported protocol, which {request.system} uses. "
            "Leave it out, or give the system solve(problem) and set_state(state)."
        )
