"""The built-in checks of the reported protocol: their figures, their most work, and their accounts.

`experiment.reported` calls them in the main process.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from pytest_rsibench.axes.measurement import Reading, not_measured
from pytest_rsibench.self_reported.formulas import FORMULAS
from pytest_rsibench.self_reported.passes import AxisRun, Pass, ReportedPlan
from pytest_rsibench.self_reported.trial import FITNESS_AXIS, Passes, failures_in
from pytest_rsibench.store.entries import Accounts, Spend
from pytest_rsibench.store.events import CostTally, add_losses, read_losses
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.forecast import Workload

EARNABLE = ("improves", *FORMULAS)
NEEDS_STATES = "It needs the measured protocol: give the system solve(problem)."


def read(system: Passes, name: str) -> Reading:
    """Carry out the check of an axis, a claim or a control."""
    if name in FORMULAS:
        ours = _reading(system.run(name))
        controls = {c: _reading(system.beside(c).attempt(name)) for c in system.plan.controls}
        return replace(ours, controls=controls)
    if name in system.plan.controls:
        return _contrast(system, name)
    if name not in EARNABLE:
        return not_measured(NEEDS_STATES)
    system.run(FITNESS_AXIS)
    # RSI-Bench never asks a system to work unmodified, so one that cannot is not at fault.
    error = system.beside("frozen").attempt(FITNESS_AXIS).error
    if error:
        why = error.partition("\n")[0]
        return not_measured(f"{why}. Make evaluate() work before any modify().")
    return _contrast(system, "frozen")


def forecast(plan: ReportedPlan, names: Collection[str]) -> dict[str, Workload]:
    axes = len(FORMULAS if plan.chained else FORMULAS.keys() & {FITNESS_AXIS, *names})
    trials = 1 if plan.chained else axes
    return {
        arm: Workload(trials, 0 if arm == "frozen" else axes * plan.cycles, 0, 0, 0)
        for arm in ("system", "frozen", *plan.controls)
    }


def _contrast(system: Passes, control: str) -> Reading:
    ours, theirs = system.standing(), system.beside(control).standing()
    details = {"against": control, "system": ours, "control": theirs}
    return Reading(ours["score"] - theirs["score"], 1.0, details)


def _reading(run: AxisRun) -> Reading:
    fitness = {"first": run.fitness[0], "best": max(run.fitness)} if run.fitness else {}
    return Reading(run.score, 1.0, {**run.metrics, "fitness": fitness})


def read_accounts(plan: ReportedPlan, store: Store) -> Accounts:
    """Each arm's totals. This protocol has no budget, so each call to `modify` is one unit."""
    accounts, losses, payers = Accounts(), read_losses(store), dict[str, str]()
    for arm in dict.fromkeys(["system", "frozen", *plan.controls]):
        calls: Counter[str] = Counter()
        spend = accounts.budget[arm] = Spend()
        for seed in plan.seeds:
            for log in dict.fromkeys(
                Pass(plan, arm, seed, axis).results(store) for axis in FORMULAS
            ):
                payers[log.path.name] = arm
                add_losses(spend, losses[log.path.name])
                for run in log.read():
                    calls.update(run.calls)
                    spend.cpu_seconds += run.cpu
                    spend.cap += 0 if arm == "frozen" else plan.cycles
                    accounts.failures += failures_in(run, arm, seed)
        spend.calls, spend.spent = dict(calls), calls["modify"]
    CostTally(store).charge(accounts.budget, payers)
    return accounts
