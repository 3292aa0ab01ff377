"""Listing the ids of the problems that one seed meets. The planner asks a job for it.

It makes no call to the system. So it serves a resumed run of any version as well as a new one.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from pytest_rsibench.job.exam import TaskOrGoal, name_of
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.identity import content_id, is_exempt, problem_id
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

    def log(self, store: Store) -> Path:
        return problems_log(store, self.seed).path

    def needs(self, store: Store) -> list[Path]:
        goals = (some.task for some in self.sets if isinstance(some.task, Goal))
        return [self.log(store), *(store.blob(goal.digest) for goal in goals)]

    def next_step(self, store: Store) -> str | None:
        return next((some.name for some in self._lacking(store)), None)

    def run(self, job: Job, store: Store) -> None:
        curriculum = Curriculum(job.suite(self.plan.suite), self.plan.sizes, self.seed)
        (log := problems_log(store, self.seed)).drop_partial_line()
        for some in self._lacking(store):
            log.append(ProblemIds(some.name, _ids(some, curriculum, store)))

    def _lacking(self, store: Store) -> list[ProblemSet]:
        done = {line.name for line in problems_log(store, self.seed).read()}
        return [some for some in dict.fromkeys(self.sets) if some.name not in done]


def _ids(some: ProblemSet, curriculum: Curriculum, store: Store) -> list[str]:
    goal = store.get(some.task.digest) if isinstance(some.task, Goal) else None
    if some.cycle is not None:
        drawn = curriculum.batch(Batch(some.cycle, goal))
        return [content_id(problem) for problem in drawn if not is_exempt(problem.task)]
    task = curriculum.goal_task(goal) if goal else curriculum.tasks[str(some.task)]
    return [problem_id(task, seed) for seed in curriculum.exam(task)] if task else []
