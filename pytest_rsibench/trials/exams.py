"""An exam: one stored state, scored in a fresh process."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.contract import Task
from pytest_rsibench.trials.curriculum import Curriculum
from pytest_rsibench.trials.errors import Unmeasurable
from pytest_rsibench.trials.instance import Instance
from pytest_rsibench.trials.job import Job
from pytest_rsibench.trials.meter import Invigilator
from pytest_rsibench.trials.plan import Plan
from pytest_rsibench.trials.problems import Drawn, draw
from pytest_rsibench.trials.process.sandbox import Faulted
from pytest_rsibench.trials.results import Attempt, Fault, Goal, State
from pytest_rsibench.trials.store import Store
from pytest_rsibench.trials.streams import derive

Paper = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""


def name_of(paper: Paper) -> str:
    return paper if isinstance(paper, str) else paper.name


def finished(attempts: Iterable[Attempt]) -> dict[str, list[Attempt]]:
    """The attempts of each task that has been examined to its end."""
    by_task: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        by_task.setdefault(attempt.task, []).append(attempt)
    return {task: some for task, some in by_task.items() if len(some) >= some[0].of}


@dataclass(frozen=True)
class Exam:
    """Examines a state on whichever of these papers' problems its log lacks."""

    plan: Plan
    factory: str
    seed: int
    state: State
    papers: tuple[Paper, ...]

    def log(self, store: Store) -> Path:
        return store.exam(self.factory, self.seed, self.state).path

    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads: its log, the state and the goals."""
        goals = [paper.digest for paper in self.papers if isinstance(paper, Goal)]
        return [self.log(store), *map(store.blob, [*self.state.values(), *goals])]

    def run(self, job: Job, store: Store) -> None:
        _Sitting(self, job, store).run()


class _Sitting:
    def __init__(self, exam: Exam, job: Job, store: Store) -> None:
        self._exam, self._job, self._store = exam, job, store
        self._curriculum = Curriculum(job.suite(exam.plan.suite), exam.plan.sizes, exam.seed)
        self._log = store.exam(exam.factory, exam.seed, exam.state)
        self._instance: Instance | None = None
        self._restored_for: str | None = None
        self._explained: set[str] = set()

    def run(self) -> None:
        self._log.mend()
        done = Counter(attempt.task for attempt in self._log.read())
        try:
            for paper in sorted(self._exam.papers, key=name_of):
                task = self._task(paper)
                seeds = self._curriculum.exam(task)
                for index in range(done[task.name], len(seeds)):
                    self._log.append(self._attempt(draw(task, seeds[index]), index, len(seeds)))
        finally:
            if self._instance is not None:
                self._instance.close(wait=False)
        self._store.note("exam", seed=self._exam.seed, tasks=len(self._exam.papers))

    def _task(self, paper: Paper) -> Task:
        if isinstance(paper, str):
            return self._curriculum.tasks[paper]
        task = self._curriculum.goal_task(self._store.get(paper.digest))
        if task is None or task.name != paper.name:
            raise Unmeasurable(
                f"The suite is broken: goal_task() no longer gives the task {paper.name!r} for "
                "the goal that gave it in training. It must depend on the goal alone."
            )
        return task

    def _attempt(self, problem: Drawn, index: int, of: int) -> Attempt:
        exam, task = self._exam, problem.task.name
        instance = self._instance
        fresh = instance is None or not instance.alive
        if instance is None or fresh:
            instance = Instance(self._job, exam.factory, exam.plan.limits, exam.seed, self._store)
            self._instance, self._restored_for = instance, None
        violations: list[Fault] = []
        try:
            if self._restored_for != task:
                instance.restore(exam.state if fresh else None)
                self._restored_for = task
                _, violations = instance.take_usage()
            stream = derive(exam.seed, "solve", task, index)
            answer = instance.call("solve", problem.input, stream, desk=Invigilator(problem))
            score, fault = problem.score(answer)
        except Faulted as faulted:
            score, fault = 0.0, faulted.fault
        cpu, more = instance.take_usage()
        faults = [self._brief(fault) for fault in (fault, *violations, *more) if fault]
        return Attempt(task, index, of, score, cpu, faults)

    def _brief(self, fault: Fault) -> Fault:
        """Keep a traceback for each kind of fault, not for each of a thousand problems."""
        key = f"{self._restored_for} {fault.kind}"
        if key in self._explained:
            return Fault(fault.kind, fault.message)
        self._explained.add(key)
        return fault
