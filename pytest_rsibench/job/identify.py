"""Lists the problems that one seed meets: their ids and, for an exam, their inputs and answers.

The planner asks a job for it. It makes no call to the system, so it serves a resumed run of any
version as well as a new one.
"""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from pytest_rsibench.job.exam import TaskOrGoal, name_of
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.versions import Version
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.drawing import DrawnProblem, draw
from pytest_rsibench.problems.identity import content_id, inputs_id, is_exempt
from pytest_rsibench.problems.leaks import LeakFinder, with_every_file
from pytest_rsibench.store.answers import Readable
from pytest_rsibench.store.entries import Goal
from pytest_rsibench.store.store import Log, Store


class ProblemSet(NamedTuple):
    """A task's exam problems or, with a `cycle`, that cycle's training problems or a goal's."""

    task: TaskOrGoal | None
    cycle: int | None = None

    @property
    def name(self) -> str:
        when = "exam" if self.cycle is None else f"cycle {self.cycle}"
        return when if self.task is None else f"{when}: {name_of(self.task)}"


class ProblemIds(Struct):
    name: str
    ids: list[str]
    inputs: str = ""
    """One hash of all the inputs, in which letter case and spacing count."""
    blob: str = ""
    """For an exam: a JSON list with [input, expected] for each problem, in readable form."""

    @property
    def key(self) -> str:
        return self.name


def problems_log(store: Store, seed: int) -> Log[ProblemIds]:
    return store.log("problems", seed, ProblemIds)


@dataclass(frozen=True)
class Identify(LoggedWork):
    plan: Plan
    seed: int
    sets: tuple[ProblemSet, ...]
    first_version: Version | None = None
    """On a cluster: a history's first version, with the files that were sent as `changed`."""

    def log(self, store: Store) -> Path:
        return problems_log(store, self.seed).path

    def needs(self, store: Store) -> list[Path]:
        goals = (some.task for some in self.sets if isinstance(some.task, Goal))
        return [self.log(store), *(store.blob(goal.digest) for goal in goals)]

    def next_step(self, store: Store) -> str | None:
        return next((some.name for some in self._lacking(store)), None)

    def run(self, job: Job, store: Store) -> None:
        curriculum = job.curriculum(self.plan, self.seed)
        log = problems_log(store, self.seed)
        log.drop_partial_line()
        finder = None
        for some in self._lacking(store):
            if self.plan.kind.trains or some.cycle is None:
                problems = drawn(some, curriculum, store)
            else:
                # What a version has written down stands in for what a cycle of training drew.
                finder = finder or self._leak_finder(curriculum, store)
                problems = finder.leaked(self.plan.kind.versions(self.seed)[some.cycle])
            if some == ProblemSet(None, 1):
                # These have leaked whichever of their copies a seed draws, so from the start.
                problems = [*problems, *_copies_of_training_rows(curriculum)]
            log.append(describe(some, problems, store))

    def _leak_finder(self, curriculum: Curriculum, store: Store) -> LeakFinder:
        plan = self.plan
        exams = (drawn(ProblemSet(task), curriculum, store) for task in plan.heldout)
        first = self.first_version or with_every_file(plan.kind.versions(self.seed)[0])
        return LeakFinder([one for exam in exams for one in exam], first, plan.suite_files)

    def _lacking(self, store: Store) -> list[ProblemSet]:
        done = {line.name for line in problems_log(store, self.seed).read()}
        return [some for some in dict.fromkeys(self.sets) if some.name not in done]


def drawn(some: ProblemSet, curriculum: Curriculum, store: Store) -> list[DrawnProblem]:
    goal = store.get(some.task.digest) if isinstance(some.task, Goal) else None
    if some.cycle is not None:
        batch = curriculum.batch(Batch(some.cycle, goal))
        return [problem for problem in batch if not is_exempt(problem.task)]
    task = curriculum.goal_task(goal) if goal else curriculum.tasks[str(some.task)]
    return [draw(task, seed) for seed in curriculum.exam(task)] if task else []


def _copies_of_training_rows(curriculum: Curriculum) -> list[DrawnProblem]:
    """The exam problems that have a near copy among a table's training rows."""
    copies = curriculum.suite._near_copies
    if copies is None:
        return []
    problems = []
    for name, leaked in copies.leaked.items():
        if leaked:
            task = curriculum.tasks[name]
            problems += [draw(task, index) for index in curriculum.exam(task) if index in leaked]
    return problems


def describe(some: ProblemSet, problems: Sequence[DrawnProblem], store: Store) -> ProblemIds:
    line = ProblemIds(some.name, list(map(content_id, problems)), inputs_id(problems))
    if some.cycle is None:
        # `rescore` compares these with what an earlier release stored, so the form must not change.
        readable = Readable(keeps_end=False)
        pairs = [(readable(pickle.loads(p.input)), readable(p.expected)) for p in problems]
        line.blob = store.put(json.dumps(pairs, ensure_ascii=False).encode())
    return line


def kept_problems(store: Store, line: ProblemIds | None) -> list[list[Any]]:
    """[input, expected] for each problem of an exam. Empty if the run did not keep them."""
    return json.loads(store.get(line.blob)) if line and line.blob else []
