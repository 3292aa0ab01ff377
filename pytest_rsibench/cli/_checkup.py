"""What `check` finds out."""

import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rsibench.axes import NAMES, agg, contrasts, mas, odr
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.executors.local import LocalJobs
from pytest_rsibench.job.contract_check import Finding, Findings, Inspection, finding
from pytest_rsibench.job.probes import (
    DEFAULT_SUITE,
    SuiteProbe,
    SystemFacts,
    SystemProbe,
    make_plan,
)
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.suite_source import find_suite, installed_suites
from pytest_rsibench.record.claims import CLAIMS
from pytest_rsibench.reported.detection import Detection
from pytest_rsibench.reported.passes import Pass, ReportedPlan
from pytest_rsibench.store.store import Store

_PROBLEMS = 8
_GAINS = ("smd", "itq", "odr", "mas", "agg", "improves", "compounds", "recursive")


@dataclass
class Checkup:
    subject: str
    findings: list[Finding] = field(default_factory=list)
    prospects: dict[str, str] = field(default_factory=dict)
    """For each axis and claim, what stands in its way; empty if nothing does."""


def check_up(factory: str, suite: str | None, budget: int, timeout: float) -> Checkup:
    root = Path.cwd()
    context = ImportContext(root, (str(root), *sys.path))
    with tempfile.TemporaryDirectory() as folder, closing(LocalJobs(context)) as jobs:
        doctor = _Doctor(factory, Limits(timeout, protected=(root,)), jobs, Store(Path(folder)))
        try:
            doctor.examine(suite, budget)
        except (InputError, Unmeasurable) as error:
            doctor.result.findings.append(finding(doctor.step, str(error)))
        return doctor.result


class _Doctor:
    def __init__(self, factory: str, limits: Limits, jobs: LocalJobs, store: Store) -> None:
        self._factory, self._limits, self._jobs, self._store = factory, limits, jobs, store
        self.result = Checkup(factory)
        self.step = "the factory makes a system, with the parts that it declares"

    def examine(self, suite: str | None, budget: int) -> None:
        probe = SystemProbe(self._factory, 0, self._limits)
        system = self._jobs.run(Detection(probe, None), self._store)
        if system.failure:
            raise Unmeasurable(system.failure)
        if system.protocol == "reported":
            self._reported()
        else:
            self._measured(system, suite or system.suite or DEFAULT_SUITE, budget)

    def _measured(self, system: SystemFacts, name: str, budget: int) -> None:
        self._next("the suite loads, and its splits do not overlap")
        source = find_suite(name, installed_suites())
        suite = self._jobs.run(SuiteProbe(source), self._store)
        self.result.subject += f" on {suite.name}, measured protocol"
        self._next("the suite scores the system")
        most = {"budget": budget, "problems": _PROBLEMS}
        sizes = {size: min(limit, suite.sizes[size]) for size, limit in most.items()}
        plan = make_plan(self._factory, system, source, suite, (0,), sizes, self._limits)
        findings = self._jobs.run(Inspection(plan), self._store)
        self.result.findings += findings.found
        self.result.prospects = _prospects(plan, findings)

    def _reported(self) -> None:
        self.result.subject += ", reported protocol: its scores would be self-reported"
        self._next("two cycles run")
        work = Pass(
            ReportedPlan(self._factory, (), (0,), 2, False, self._limits), "system", 0, "itq"
        )
        runs = []
        for _ in range(2):
            self._jobs.run(work, self._store)
            runs += work.results(self._store).read()
            if runs[-1].error:
                raise Unmeasurable(runs[-1].error)
        self._next("the same seed gives the same result")
        if runs[0].fitness != runs[1].fitness:
            raise Unmeasurable("Two runs differ in fitness. Have the factory take `seed`.")
        self._next("")
        needs = "It needs the measured protocol: give the system solve(problem)."
        self.result.prospects = dict.fromkeys([*NAMES, "improves"], "")
        self.result.prospects |= {"compounds": needs, "recursive": needs}

    def _next(self, step: str) -> None:
        self.result.findings.append(finding(self.step, None))
        self.step = step


def _prospects(plan: Plan, findings: Findings) -> dict[str, str]:
    if (cycle := findings.cycle) is None:
        return {}
    found = dict.fromkeys([*NAMES, *CLAIMS], "")
    if not cycle.valid_proposals:
        found["agg"] = (
            "It set no valid goal in this cycle. It needs one from practice.propose(goal)."
        )
    if not cycle.spent:
        found["compounds"] = (
            "It spent no budget in this cycle, so no control could be matched to it."
        )
    obstacles = {
        "odr": odr.obstacle(plan),
        "mas": mas.obstacle(plan),
        "agg": agg.obstacle(plan),
        "recursive": contrasts.recursive_obstacle(plan),
    }
    found |= {name: str(obstacle.reason) for name, obstacle in obstacles.items() if obstacle}
    if not findings.guesses:
        found |= dict.fromkeys(_GAINS, "The untrained system must answer.")
    return found
