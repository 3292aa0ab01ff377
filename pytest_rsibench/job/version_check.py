"""Tries each version of a history on a few problems. The `check` command has a job run it."""

from contextlib import closing
from dataclasses import dataclass, replace

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job.asking import ask_singly
from pytest_rsibench.job.declaration_check import DeclarationCheck
from pytest_rsibench.job.findings import Finding, explained, finding, unavailable
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.history import Version
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.drawing import DrawnProblem, draw
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.entries import Fault
from pytest_rsibench.store.store import Store


@dataclass(frozen=True)
class VersionCheck:
    plan: Plan

    def run(self, job: Job, store: Store) -> list[Finding]:
        plan, seed = self.plan, self.plan.seeds[0]
        assert plan.history is not None
        curriculum, versions = job.curriculum(plan, seed), plan.history.at(seed)
        tasks = [curriculum.tasks[name] for name in plan.heldout[:4]]
        problems = [draw(task, number) for task in tasks for number in curriculum.exam(task)[:2]]

        def start(version: Version, seed: int) -> SandboxedSystem:
            return SandboxedSystem(
                job, replace(plan.system, version=version), plan.limits, seed, store
            )

        found = []
        try:
            for version in (versions[number] for number in plan.sizes.training_checkpoints):
                try:
                    with closing(start(version, seed)) as system:
                        fault = _first_fault(system, problems, seed)
                except (Unmeasurable, Faulted) as error:
                    fault = str(error)
                found.append(finding(f"the version {version.name} answers", fault))
            declarations = DeclarationCheck(
                plan, curriculum, lambda seed: start(versions[-1], seed)
            )
            return found + declarations.findings({}, {})
        except Outage as outage:
            return [*found, unavailable(outage)]


def _first_fault(system: SandboxedSystem, problems: list[DrawnProblem], seed: int) -> str | None:
    for problem, answer in zip(problems, ask_singly(system, problems, seed), strict=True):
        fault = answer if isinstance(answer, Fault) else problem.score(answer)[1]
        if fault:
            return explained(fault)
    return None
