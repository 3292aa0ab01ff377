"""Checks that a system keeps the contract, using one short cycle of training.

The `check` command submits an `Inspection`, and a job runs it.
"""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_rsibench.contract import plain_data
from pytest_rsibench.job.likeness import InspectedHost, alike
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.meter import ExamMeter, PracticeMeter
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.entries import Cycle, Fault, State
from pytest_rsibench.store.store import Store

Answers = list[bytes | Fault]

_PRACTISED = 4
"""How many training problems are asked again, to detect a cache that is not in the state."""


class Finding(NamedTuple):
    name: str
    outcome: Literal["ok", "FAULT", "note"]
    message: str = ""


def finding(name: str, fault: str | None) -> Finding:
    return Finding(name, "FAULT", fault) if fault else Finding(name, "ok")


@dataclass
class Findings:
    found: list[Finding] = field(default_factory=list)
    cycle: Cycle | None = None
    guesses: bool = True
    """Whether the untrained system answers at all."""


@dataclass(frozen=True)
class Inspection:
    plan: Plan

    def run(self, job: Job, store: Store) -> Findings:
        inspector = _Inspector(self.plan, job, store)
        try:
            inspector.inspect()
        except Faulted as faulted:
            inspector.findings.found.append(finding(inspector.step, _explained(faulted.fault)))
        return inspector.findings


class _Inspector:
    def __init__(self, plan: Plan, job: Job, store: Store) -> None:
        self._plan, self._job, self._store, self._seed = plan, job, store, plan.seeds[0]
        self._curriculum = curriculum = Curriculum(job.suite(plan.suite), plan.sizes, self._seed)
        unseen = (curriculum.tasks[name] for name in plan.heldout)
        self._problems = [draw(task, curriculum.exam(task)[0]) for task in unseen]
        self._problems += curriculum.batch(Batch(1))[:_PRACTISED]
        self.findings, self.step = Findings(), "a cycle runs"

    def inspect(self) -> None:
        with self._fresh() as system:
            first, _ = system.snapshot()
            self.findings.cycle = cycle = self._train(system)
            trained, _ = system.snapshot()
            live = self._answers(system)
        self._record(_explained(cycle.faults[0]) if cycle.faults else None)
        if trained == first:
            self._note(
                "the state changes",
                "It did not in this one short cycle. If it never does, nothing is learned.",
            )

        self.step = "the state makes a round trip"
        self._record(self._round_trip(first, trained))
        self.step = "answers fit the suite"
        with self._fresh() as system:
            system.restore(trained)
            restored = self._answers(system)
        self._record(self._misfit(restored))

        self.step = "the same seed gives the same result"
        self._record(unrepeatable := self._unrepeatable(trained, live))
        self.step = "all learning is in the state"
        if unrepeatable:
            self._note(self.step, "This cannot be told while results vary.")
        else:
            self._record(None if _same(live, restored) else _OUTSIDE)

        self.step = "the untrained system answers"
        with self._fresh() as system:
            raised = [answer for answer in self._answers(system) if isinstance(answer, Fault)]
        self.findings.guesses = len(raised) < len(self._problems)
        self._record(None if self.findings.guesses else f"Have it guess. {_explained(raised[0])}")

    def _round_trip(self, first: State, trained: State) -> str | None:
        with self._fresh() as system:
            # Also restore the first state over the trained one, as a knock-out does.
            for state in (trained, first):
                system.restore(state)
                if lost := system.sandbox.call("differing", self._store.parts(state)):
                    return (
                        f"After set_state(), get_state() gives another {_listed(lost)}. "
                        "set_state() must replace every part."
                    )
        return None

    def _misfit(self, answers: Answers) -> str | None:
        pairs = zip(self._problems, answers, strict=True)
        faults = [a if isinstance(a, Fault) else problem.score(a)[1] for problem, a in pairs]
        if found := list(filter(None, faults)):
            return f"{len(found)} of {len(faults)} failed. The first: {_explained(found[0])}"
        return None

    def _unrepeatable(self, trained: State, answers: Answers) -> str | None:
        with self._fresh() as system:
            system.snapshot()
            self._train(system)
            if parts := system.sandbox.call("differing", self._store.parts(trained)):
                return f"Two runs differ in {_listed(parts)}. {_SEED_IT}"
            return (
                None
                if _same(answers, self._answers(system))
                else f"Two runs answer differently. {_SEED_IT}"
            )

    def _fresh(self) -> closing[SandboxedSystem]:
        plan = self._plan
        return closing(
            SandboxedSystem(
                self._job, plan.system, plan.limits, self._seed, self._store, InspectedHost
            )
        )

    def _train(self, system: SandboxedSystem) -> Cycle:
        cycle = Cycle(1, {}, cap=self._plan.sizes.budget)
        meter = PracticeMeter(self._curriculum, self._store, cycle, Counter())
        offers = meter.offer(Batch(1))
        reseed(stream := derive(self._seed, "modify", 1))
        system.sandbox.call("modify", offers, 1, stream, handler=meter)
        cycle.cpu, cycle.faults = system.sandbox.take_usage()
        return cycle

    def _answers(self, system: SandboxedSystem) -> Answers:
        answers: Answers = []
        for index, problem in enumerate(self._problems):
            reseed(stream := derive(self._seed, "solve", index))
            try:
                answers.append(
                    system.sandbox.call("solve", problem.input, stream, handler=ExamMeter(problem))
                )
            except Faulted as faulted:
                if not system.sandbox.alive:
                    raise
                answers.append(faulted.fault)
        return answers

    def _record(self, fault: str | None) -> None:
        self.findings.found.append(finding(self.step, fault))

    def _note(self, name: str, message: str) -> None:
        self.findings.found.append(Finding(name, "note", message))


_SEED_IT = "Draw randomness from `seed`, `random` or NumPy's global generator."
_OUTSIDE = (
    "The trained system answers otherwise than a fresh one that is given its state. Put all that "
    "modify() changes, caches and random generators too, in get_state()."
)


def _same(one: Answers, other: Answers) -> bool:
    return all(
        alike(a, b, plain_data.unpack)
        if isinstance(a, bytes) and isinstance(b, bytes)
        else type(a) is type(b)
        for a, b in zip(one, other, strict=True)
    )


def _listed(parts: list[str]) -> str:
    return ", ".join(map(repr, parts))


def _explained(fault: Fault) -> str:
    return f"{fault.message}\n{fault.detail}".rstrip()
