"""An exam: one stored state, scored on some tasks. The planner asks a job for it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pytest_rsibench.common.failures import BrokenSuite, Unmeasurable
from pytest_rsibench.contract import Task
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.exam_overlap import OverlappingCalls
from pytest_rsibench.job.exam_step import ExamProcess, ExamStep
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.questions import Batcher, ExamLog, KnownAnswer, Question
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.store.entries import Attempt, Goal, State
from pytest_rsibench.store.listings import files_of
from pytest_rsibench.store.store import Log, Store

TaskOrGoal = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""


def name_of(task: TaskOrGoal) -> str:
    return task if isinstance(task, str) else task.name


def mean_score(attempts: Iterable[Attempt]) -> float:
    """The mean score of one task's attempts. A group of problems counts as one problem."""
    scores: dict[str | int, list[float]] = {}
    for position, attempt in enumerate(attempts):
        scores.setdefault(attempt.group or position, []).append(attempt.score)
    return fmean(map(fmean, scores.values()))


def finished(attempts: Iterable[Attempt], limit: int | None = None) -> dict[str, list[Attempt]]:
    """The attempts, in order, of each task that has one for every problem, or for its first few."""
    by_task: dict[str, dict[int, Attempt]] = {}
    for attempt in attempts:
        if limit is None or attempt.index < limit:
            by_task.setdefault(attempt.task, {})[attempt.index] = attempt
    return {
        task: [some[index] for index in sorted(some)]
        for task, some in by_task.items()
        if 0 in some and len(some) == min(some[0].of, limit or some[0].of)
    }


@dataclass(frozen=True)
class Exam(LoggedWork):
    """Examines a state on whichever of these tasks' problems its log lacks, task by task."""

    phase = "exams"

    plan: Plan
    factory: Reference
    seed: int
    state: State
    tasks: tuple[TaskOrGoal, ...]
    answered: Mapping[str, KnownAnswer]
    """A deterministic system's answers from this state at other seeds, by their input's hash."""
    limit: int | None = None
    """If set, only so many of each task's problems are examined."""
    sample: int = 0
    """Each further sample is an exam of its own, on the same problems."""

    def attempts(self, store: Store) -> Log[Attempt]:
        return store.exam(self.factory, self.seed, self.state, self.sample)

    def log(self, store: Store) -> Path:
        return self.attempts(store).path

    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads: its log, the state, goals and earlier answers."""
        blobs = [task.digest for task in self.tasks if isinstance(task, Goal)]
        blobs += [known.answer.blob for known in self.answered.values() if known.answer.blob]
        return [self.log(store), *files_of(store, self.state, self.seed), *map(store.blob, blobs)]

    def next_step(self, store: Store) -> str | None:
        done = finished(self.attempts(store).read(), self.limit)
        return next((name for name in map(name_of, self.tasks) if name not in done), None)

    def run(self, job: Job, store: Store) -> None:
        with shutdown.finishing:
            _ExamRun(self, job, store).run()
        job.timer.lap("exam", seed=self.seed, tasks=len(self.tasks))


class _ExamRun:
    """Takes an exam's problems through `ExamStep`, in as few calls as the system allows.

    First come the batches, side by side under `--rsi-concurrency` and otherwise in turn. Then the
    problems that are left go one at a time: those that were in flight when the process was lost,
    those that were waiting for another problem's answer, and those whose scorer failed in a thread.
    """

    def __init__(self, exam: Exam, job: Job, store: Store) -> None:
        self._exam, self._job, self._store = exam, job, store
        self._limits, self._traits = exam.plan.limits, exam.plan.traits_of(exam.factory)
        self._curriculum = job.curriculum(exam.plan, exam.seed)
        self._log = ExamLog(store, exam.attempts(store), exam.answered)
        self._retrier = Retrier(self._limits, store, exam.log(store))
        seed = derive(exam.seed, "sample", exam.sample) if exam.sample else exam.seed
        self._batcher = Batcher(self._curriculum, seed, self._traits, self._log, exam.limit)
        self._step = ExamStep(
            job, self._limits, exam.seed, self._log, self._retrier, self._batcher.spare
        )
        self._process = ExamProcess(self._start, exam.state, self._traits, self._log)

    def run(self) -> None:
        overlaps = self._limits.concurrency > 1
        try:
            if overlaps:
                self._overlap()
            for task in map(self._task, self._exam.tasks):
                if not overlaps:
                    for batch in self._batcher.batches(task):
                        self._step.attempt(batch, self._process)
                for question in self._batcher.remaining(task):
                    self._step.attempt([question], self._process)
        finally:
            self._process.release()

    def _overlap(self) -> None:
        calls = OverlappingCalls(self._step, self._process, self._limits, self._log, self._retrier)
        try:
            calls.attempt_all(self._batches_of_working_tasks())
            for loss in calls.losses:
                loss.settle(self._step, self._process)
        finally:
            for loss in calls.losses:
                loss.charge_if_unsettled(self._log)

    def _batches_of_working_tasks(self) -> Iterator[list[Question]]:
        for given in self._exam.tasks:
            # A broken task fails again when its turn comes, after those before it are finished.
            with suppress(Unmeasurable):
                yield from self._batcher.batches(self._task(given))

    def _start(self) -> SandboxedSystem:
        return SandboxedSystem(
            self._job,
            self._exam.factory,
            self._limits,
            self._exam.seed,
            self._store,
            keep_for="exams" if self._traits.keep_loaded else None,
        )

    def _task(self, given: TaskOrGoal) -> Task:
        if isinstance(given, str):
            return self._curriculum.tasks[given]
        task = self._curriculum.goal_task(self._store.get(given.digest))
        if task is None or task.name != given.name:
            raise BrokenSuite(
                f"goal_task() no longer gives the task {given.name!r} for the goal that gave it in "
                "training. It must depend on the goal alone."
            )
        return task
