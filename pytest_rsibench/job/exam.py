"""An exam: one stored state, scored in a fresh process."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from pytest_rsibench.contract import Task
from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.contract.suite import has_oracle
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.questions import ROUND, Question, Questions
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.problems.curriculum import Curriculum
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.sandbox.messages import Call
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.entries import Attempt, Fault, Goal, State
from pytest_rsibench.store.store import Store

TaskOrGoal = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""


def name_of(paper: TaskOrGoal) -> str:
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
    """Examines a state on whichever of these tasks' problems its log lacks."""

    plan: Plan
    factory: str
    seed: int
    state: State
    tasks: tuple[TaskOrGoal, ...]

    def log(self, store: Store) -> Path:
        return store.exam(self.factory, self.seed, self.state).path

    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads: its log, the state and the goals."""
        goals = [paper.digest for paper in self.tasks if isinstance(paper, Goal)]
        return [self.log(store), *map(store.blob, [*self.state.values(), *goals])]

    def run(self, job: Job, store: Store) -> None:
        _ExamLoop(self, job, store).run()


class _ExamLoop:
    def __init__(self, exam: Exam, job: Job, store: Store) -> None:
        self._exam, self._job, self._store = exam, job, store
        self._curriculum = Curriculum(job.suite(exam.plan.suite), exam.plan.sizes, exam.seed)
        self._log = store.exam(exam.factory, exam.seed, exam.state)
        self._questions = Questions(self._unanswered())
        self._answered: list[tuple[Question, bytes | Fault, float]] = []
        self._system: SandboxedSystem | None = None
        self._restored_for: str | None = None
        self._explained: set[tuple[str, str]] = set()

    def run(self) -> None:
        try:
            with shutdown.winding_up:
                self._examine()
        finally:
            if self._system is not None:
                self._system.close(wait=False)
        self._store.log_event("exam", seed=self._exam.seed, tasks=len(self._exam.tasks))

    def _examine(self) -> None:
        """Score and draw while the system works, and never wait with an answer unstored."""
        try:
            while self._questions.any_left():
                if (system := self._system) is None or not system.busy:
                    _stop_if_dismissed()
                    system = self._live_system()
                    system.post([*self._round(system)])
                if not system.has_result:
                    self._score_and_store()
                    self._questions.draw_ahead()
                self._receive(system)
        finally:
            if self._system is not None:
                self._system.dismiss()
            self._score_and_store()

    def _unanswered(self) -> Iterator[Question]:
        self._log.drop_partial_line()
        done = Counter(attempt.task for attempt in self._log.read())
        for task in map(self._task, sorted(self._exam.tasks, key=name_of)):
            seeds = self._curriculum.exam(task)
            for index in range(done[task.name], len(seeds)):
                stream = derive(self._exam.seed, "solve", task.name, index)
                yield Question(draw(task, seeds[index]), index, len(seeds), stream)

    def _task(self, paper: TaskOrGoal) -> Task:
        if isinstance(paper, str):
            return self._curriculum.tasks[paper]
        task = self._curriculum.goal_task(self._store.get(paper.digest))
        if task is None or task.name != paper.name:
            raise Unmeasurable(
                f"The suite is broken: goal_task() no longer gives the task {paper.name!r} for "
                "the goal that gave it in training. It must depend on the goal alone."
            )
        return task

    def _live_system(self) -> SandboxedSystem:
        if self._system is None or not self._system.alive:
            self._score_and_store()
            exam, draw_ahead = self._exam, self._questions.draw_ahead
            self._system = SandboxedSystem(
                self._job,
                exam.factory,
                exam.plan.limits,
                exam.seed,
                self._store,
                meanwhile=draw_ahead,
            )
            self._restored_for = None
        return self._system

    def _round(self, system: SandboxedSystem) -> Iterator[Call]:
        """The state is set once for each task and process."""
        restored_for = self._restored_for
        for question in islice(self._questions.waiting, ROUND):
            problem = question.problem
            if problem.task.name != restored_for:
                yield system.restoring(None if restored_for else self._exam.state)
                restored_for = problem.task.name
            yield Call(
                "solve", (problem.input, question.stream), allows_requests=has_oracle(problem.task)
            )

    def _receive(self, system: SandboxedSystem) -> None:
        """Take the next result. A fault in set_state costs the problem that it was for."""
        question = self._questions.waiting[0]
        problem, task = question.problem, question.problem.task.name
        restoring = task != self._restored_for
        if has_oracle(problem.task):
            reseed(derive(self._exam.seed, "oracle", task, question.index))
        try:
            result = system.wait("set_state" if restoring else "solve", ExamMeter(problem))
        except Faulted as faulted:
            _stop_if_dismissed()  # Whatever ended the run may have caused it.
            result = faulted.fault
        cpu, violations = system.take_usage()
        question.violations += violations
        if restoring and not isinstance(result, Fault):
            self._restored_for = task
        else:
            self._answered.append((self._questions.waiting.popleft(), result, cpu))

    def _score_and_store(self) -> None:
        answered, self._answered = self._answered, []
        if answered:
            self._log.extend(self._attempt(*one) for one in answered)

    def _attempt(self, question: Question, answer: bytes | Fault, cpu: float) -> Attempt:
        problem, task = question.problem, question.problem.task.name
        reseed(derive(self._exam.seed, "scoring", task, question.index))
        score, fault = (0.0, answer) if isinstance(answer, Fault) else problem.score(answer)
        faults = [self._brief(task, fault) for fault in (fault, *question.violations) if fault]
        return Attempt(task, question.index, question.of, score, cpu, faults)

    def _brief(self, task: str, fault: Fault) -> Fault:
        """Keep a traceback for each kind of fault, not for each of a thousand problems."""
        if (task, fault.kind) in self._explained:
            return Fault(fault.kind, fault.message)
        self._explained.add((task, fault.kind))
        return fault


def _stop_if_dismissed() -> None:
    if shutdown.stop_requested.is_set():
        raise Unmeasurable("The run has ended.")
