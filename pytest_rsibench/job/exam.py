"""An exam: one stored state, scored in a fresh process. The planner asks a job for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pytest_rsibench.job import shutdown
from pytest_rsibench.job.exam_loop import ExamLoop
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.overlapping_loop import OverlappingLoop
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.store.entries import Attempt, Goal, State
from pytest_rsibench.store.listings import files_of
from pytest_rsibench.store.store import Store

TaskOrGoal = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""


def name_of(task: TaskOrGoal) -> str:
    return task if isinstance(task, str) else task.name


def mean_score(attempts: Iterable[Attempt]) -> float:
    return fmean(attempt.score for attempt in attempts)


def finished(attempts: Iterable[Attempt]) -> dict[str, list[Attempt]]:
    """The attempts, in order, of each task that has one for every problem."""
    by_task: dict[str, dict[int, Attempt]] = {}
    for attempt in attempts:
        by_task.setdefault(attempt.task, {})[attempt.index] = attempt
    return {
        task: [some[index] for index in sorted(some)]
        for task, some in by_task.items()
        if 0 in some and len(some) == some[0].of
    }


@dataclass(frozen=True)
class Exam(LoggedWork):
    """Examines a state on whichever of these tasks' problems its log lacks, task by task."""

    plan: Plan
    factory: Reference
    seed: int
    state: State
    tasks: tuple[TaskOrGoal, ...]

    def log(self, store: Store) -> Path:
        return store.exam(self.factory, self.seed, self.state).path

    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads: its log, the state and the goals."""
        goals = [task.digest for task in self.tasks if isinstance(task, Goal)]
        return [self.log(store), *files_of(store, self.state, self.seed), *map(store.blob, goals)]

    def next_step(self, store: Store) -> str | None:
        done = finished(store.exam(self.factory, self.seed, self.state).read())
        return next((name for name in map(name_of, self.tasks) if name not in done), None)

    def run(self, job: Job, store: Store) -> None:
        with shutdown.finishing:
            loop = OverlappingLoop if self.plan.limits.concurrency > 1 else ExamLoop
            loop(self, job, store).run()
        store.log_event("exam", seed=self.seed, tasks=len(self.tasks))
