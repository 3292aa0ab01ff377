"""What `check` finds out. It opens the run as pytest would, and then tries two short cycles."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.checkup.findings import SAME_SEED, Finding, finding, sampling, unavailable
from pytest_rsibench.checkup.suite import LeakSearch, LeniencySearch, LossSearch
from pytest_rsibench.checkup.system import Findings, Inspection, VersionCheck
from pytest_rsibench.cli._project import request_here
from pytest_rsibench.common.failures import LastingOutage, Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.local import LocalJobs
from pytest_rsibench.experiment import measured
from pytest_rsibench.experiment.measured import DEFINITIONS
from pytest_rsibench.experiment.run import probe
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import HARBOR
from pytest_rsibench.reports.data import describe_data
from pytest_rsibench.self_reported.checks import EARNABLE, NEEDS_STATES
from pytest_rsibench.self_reported.passes import Pass, ReportedPlan
from pytest_rsibench.self_reported.trial import FITNESS_AXIS
from pytest_rsibench.store.store import Store

_PROBLEMS = 8


@dataclass
class Checkup:
    subject: str
    data: list[str] = field(default_factory=list)
    """How the suite's table was read."""
    findings: list[Finding] = field(default_factory=list)
    prospects: dict[str, str] = field(default_factory=dict)
    """For each axis and claim, what stands in its way; empty if nothing does."""


def check_up(
    factory: str, suite: str | None, budget: int, timeout: float, history: list[str] | None
) -> Checkup:
    with tempfile.TemporaryDirectory() as folder:
        checker = _Checker(Checkup(factory), Store(Path(folder)))
        # Someone is waiting for the answer, so an outage is reported at once.
        options = {
            "system": factory,
            "suite": suite,
            "timeout": timeout,
            "retry_for": 0,
            "history": history,
        }
        try:
            checker.check(options, budget)
        except LastingOutage as outage:
            checker.result.findings.append(unavailable(outage))
        except (InputError, Unmeasurable) as error:
            checker.result.findings.append(finding(checker.step, str(error)))
    return checker.result


class _Checker:
    def __init__(self, result: Checkup, store: Store) -> None:
        self.result, self._store = result, store
        self.step = "the factory makes a system, with the parts that it declares"

    def check(self, options: dict[str, Any], budget: int) -> None:
        request, offered = request_here(options)
        with closing(LocalJobs(request.context)) as self._jobs:
            system = probe(request, self._jobs, self._store)
            if system.failure:
                raise system.outage or Unmeasurable(system.failure)
            if system.protocol == "reported":
                return self._reported(
                    ReportedPlan(request.system, (), (0,), 2, False, request.limits)
                )
            self._next("the suite loads, and its splits do not overlap")
            experiment = measured.prepare(request, system, self._jobs, self._store, offered)
            self.result.subject += f" on {experiment.facts.suite}, measured protocol"
            self.result.data = describe_data(experiment.facts.data, experiment.facts.example)
            return self._measured(experiment.plan, budget)

    def _measured(self, plan: Plan, budget: int) -> None:
        if (plan.system.module, plan.system.attribute) == HARBOR:
            self._next("Harbor accepts the agent and its environment")
            self._next("the agent answers")
            advice = "That is not tried, since each trial is paid for. Start with a small run."
            self.result.findings.append(Finding(self.step, "note", advice))
            return
        self._next("the suite draws its problems")
        self.result.findings += self._jobs.run(LeniencySearch(plan), self._store)
        if not plan.kind.trains:
            self.step = "each version answers"
            self.result.findings += self._jobs.run(VersionCheck(plan), self._store)
            self.result.prospects = {
                name: one.why_not(plan) or "" for name, one in DEFINITIONS.items()
            }
            return
        self.result.findings.append(self._jobs.run(LeakSearch(plan), self._store))
        self.result.findings.append(self._jobs.run(LossSearch(plan), self._store))
        self.step = "the suite scores the system"
        budget, problems = min(budget, plan.sizes.budget), min(_PROBLEMS, plan.sizes.problems)
        plan = replace(plan, sizes=replace(plan.sizes, budget=budget, problems=problems, exam=None))
        findings = self._jobs.run(Inspection(plan), self._store)
        self.result.findings += findings.found
        self.result.prospects = _prospects(plan, findings)

    def _reported(self, plan: ReportedPlan) -> None:
        self.result.subject += ", reported protocol: its scores would be self-reported"
        self._next("two cycles run")
        work = Pass(plan, "system", 0, FITNESS_AXIS)
        runs = []
        for _ in range(2):
            self._jobs.run(work, self._store)
            runs += work.results(self._store).read()
            if runs[-1].error:
                raise Unmeasurable(runs[-1].error)
        self._next(SAME_SEED)
        self.result.findings.append(
            finding(SAME_SEED, None)
            if runs[0].fitness == runs[1].fitness
            else sampling("Two runs differ in fitness.")
        )
        self.result.prospects = {
            name: "" if name in EARNABLE else NEEDS_STATES for name in DEFINITIONS
        }

    def _next(self, step: str) -> None:
        self.result.findings.append(finding(self.step, None))
        self.step = step


def _prospects(plan: Plan, findings: Findings) -> dict[str, str]:
    if (cycle := findings.cycle) is None:
        return {}
    return {
        name: "The untrained system must answer."
        if not findings.guesses and (definition.is_gain or name in CLAIMS)
        else definition.obstacle(plan) or definition.prospect(cycle) or ""
        for name, definition in DEFINITIONS.items()
    }
