"""An exam: one stored state, scored in a fresh process."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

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
from pytest_rsibench.trials.streams import derive, reseed

Paper = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""

_SMALL_INPUT = 4000
"""Bytes that fit in any platform's socket buffer."""


def name_of(paper: Paper) -> str:
    return paper if isinstance(paper, str) else paper.name


def mean_score(attempts: Iterable[Attempt]) -> float:
    return fmean(attempt.score for attempt in attempts)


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
                self._examine(self._task(paper), first=done[name_of(paper)])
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

    def _examine(self, task: Task, first: int) -> None:
        """Keep the next problem waiting, so that the system works while this one is scored."""
        seeds = self._curriculum.exam(task)
        oracle = callable(getattr(task, "query", None))
        following: Drawn | None = None
        posted = False
        for index in range(first, len(seeds)):
            problem, following = following or draw(task, seeds[index]), None
            instance, violations = self._live_instance(), []
            try:
                if not posted:
                    violations = self._restore_for(task, instance)
                    instance.post("solve", *self._call(problem, index), attended=oracle)
                # An oracle's replies would queue behind it, and a large one could block the line.
                if not oracle and index + 1 < len(seeds):
                    following = draw(task, seeds[index + 1])
                posted = False
                if following and len(following.input) < _SMALL_INPUT:
                    instance.post("solve", *self._call(following, index + 1), ahead=True)
                    posted = True
                answer = instance.wait("solve", Invigilator(problem))
                reseed(derive(self._exam.seed, "scoring", task.name, index))
                score, fault = problem.score(answer)
            except Faulted as faulted:
                score, fault, posted = 0.0, faulted.fault, False
            cpu, more = instance.take_usage()
            faults = [self._brief(fault) for fault in (fault, *violations, *more) if fault]
            self._log.append(Attempt(task.name, index, len(seeds), score, cpu, faults))

    def _call(self, problem: Drawn, index: int) -> tuple[bytes, int]:
        return problem.input, derive(self._exam.seed, "solve", problem.task.name, index)

    def _live_instance(self) -> Instance:
        if self._instance is None or not self._instance.alive:
            exam = self._exam
            self._instance = Instance(
                self._job, exam.factory, exam.plan.limits, exam.seed, self._store
            )
            self._restored_for = None
        return self._instance

    def _restore_for(self, task: Task, instance: Instance) -> list[Fault]:
        """Set the state, once for each task and process, and return the violations so far."""
        if self._restored_for != task.name:
            instance.restore(None if self._restored_for else self._exam.state)
            self._restored_for = task.name
        return instance.take_usage()[1]

    def _brief(self, fault: Fault) -> Fault:
        """Keep a traceback for each kind of fault, not for each of a thousand problems."""
        key = f"{self._restored_for} {fault.kind}"
        if key in self._explained:
            return Fault(fault.kind, fault.message)
        self._explained.add(key)
        return fault
