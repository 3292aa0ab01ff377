"""An exam: one stored state, scored in a fresh process. The planner asks a job for it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pytest_rsibench.contract import Task
from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.contract.suite import has_oracle
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.problems.curriculum import Curriculum
from pytest_rsibench.problems.drawing import DrawnProblem, draw
from pytest_rsibench.sandbox.sandbox import Faulted, Sandbox
from pytest_rsibench.store.entries import Attempt, Fault, Goal, State
from pytest_rsibench.store.store import Store

TaskOrGoal = str | Goal
"""What a state is examined on: a task of the suite, by name, or a goal."""

_QUICK = 0.05
"""Seconds. Behind a slower call nothing is queued, so a stop costs only the call in flight."""
_SMALL = 4096
"""Bytes of input that any socket holds, so that queueing it cannot block the job."""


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
        return [self.log(store), *map(store.blob, [*self.state.values(), *goals])]

    def next_step(self, store: Store) -> str | None:
        done = finished(store.exam(self.factory, self.seed, self.state).read())
        return next((name for name in map(name_of, self.tasks) if name not in done), None)

    def run(self, job: Job, store: Store) -> None:
        with shutdown.finishing:
            _ExamLoop(self, job, store).run()
        store.log_event("exam", seed=self.seed, tasks=len(self.tasks))


@dataclass
class _Question:
    problem: DrawnProblem
    index: int
    of: int
    call_id: int | None = None


class _ExamLoop:
    """Draws each problem, has the system solve it, scores the answer, and appends it to the log.

    The state is set before each task, and again in the new process after one dies. A fault costs
    the one problem that it happened on. The loop draws one problem ahead. While calls are quick it
    also queues that problem, so that the system need not wait for the last answer to be scored.
    """

    def __init__(self, exam: Exam, job: Job, store: Store) -> None:
        self._exam, self._job, self._store = exam, job, store
        self._curriculum = Curriculum(job.suite(exam.plan.suite), exam.plan.sizes, exam.seed)
        self._log = store.exam(exam.factory, exam.seed, exam.state)
        self._system: SandboxedSystem | None = None
        self._restored_for: str | None = None
        self._violations: list[Fault] = []
        self._explained: set[tuple[str, str]] = set()

    def run(self) -> None:
        self._log.drop_partial_line()
        done = {(attempt.task, attempt.index) for attempt in self._log.read()}
        try:
            for task in map(self._task, self._exam.tasks):
                self._examine(task, done)
        finally:
            if self._system is not None:
                self._system.sandbox.close(wait=False)

    def _task(self, given: TaskOrGoal) -> Task:
        if isinstance(given, str):
            return self._curriculum.tasks[given]
        task = self._curriculum.goal_task(self._store.get(given.digest))
        if task is None or task.name != given.name:
            raise Unmeasurable(
                f"The suite is broken: goal_task() no longer gives the task {given.name!r} for "
                "the goal that gave it in training. It must depend on the goal alone."
            )
        return task

    def _examine(self, task: Task, done: set[tuple[str, int]]) -> None:
        seeds, waiting = self._curriculum.exam(task), deque[_Question]()
        for index in (index for index in range(len(seeds)) if (task.name, index) not in done):
            try:
                waiting.append(_Question(draw(task, seeds[index]), index, len(seeds)))
            except Unmeasurable:
                if waiting:  # The system may have solved the one before it already.
                    self._attempt(*waiting)
                raise
            if len(waiting) > 1:
                self._attempt(waiting.popleft(), waiting[0])
        if waiting:
            self._attempt(*waiting)

    def _attempt(self, question: _Question, following: _Question | None = None) -> None:
        problem, task = question.problem, question.problem.task.name
        try:
            answer = self._solve(question, following)
        except Faulted as faulted:
            _stop_if_requested()  # Whatever ended the run may have caused the fault.
            answer = faulted.fault
        assert self._system is not None
        cpu, violations = self._system.sandbox.take_usage()
        violations, self._violations = self._violations + violations, []
        reseed(derive(self._exam.seed, "scoring", task, question.index))
        score, fault = (0.0, answer) if isinstance(answer, Fault) else problem.score(answer)
        faults = [self._brief(task, fault) for fault in (fault, *violations) if fault]
        self._log.append(Attempt(task, question.index, question.of, score, cpu, faults))

    def _solve(self, question: _Question, following: _Question | None) -> bytes | Fault:
        task = question.problem.task
        sandbox = self._ready_for(task.name)
        if question.call_id is None or question.call_id not in sandbox.pending:
            _stop_if_requested()
            question.call_id = self._post(sandbox, question)
        if has_oracle(task):
            reseed(derive(self._exam.seed, "oracle", task.name, question.index))
        elif following and _may_queue(sandbox, following):
            following.call_id = self._post(sandbox, following)
        answer: bytes = sandbox.wait(question.call_id)
        return answer

    def _post(self, sandbox: Sandbox, question: _Question) -> int:
        problem = question.problem
        stream = derive(self._exam.seed, "solve", problem.task.name, question.index)
        meter = ExamMeter(problem) if has_oracle(problem.task) else None
        return sandbox.post("solve", problem.input, stream, handler=meter)

    def _ready_for(self, task: str) -> Sandbox:
        exam = self._exam
        if self._system is None or not self._system.sandbox.alive:
            self._system = SandboxedSystem(
                self._job, exam.factory, exam.plan.limits, exam.seed, self._store
            )
            self._restored_for = None
        if self._restored_for != task:
            self._system.restore(exam.state)
            self._violations += self._system.sandbox.take_usage()[1]  # Its CPU time is not solve's.
            self._restored_for = task
        return self._system.sandbox

    def _brief(self, task: str, fault: Fault) -> Fault:
        """Keep a traceback for each kind of fault, not for each of a thousand problems."""
        if (task, fault.kind) in self._explained:
            return Fault(fault.kind, fault.message)
        self._explained.add((task, fault.kind))
        return fault


def _may_queue(sandbox: Sandbox, question: _Question) -> bool:
    quick = sandbox.seconds.get("solve", _QUICK) < _QUICK and len(question.problem.input) < _SMALL
    return quick and not shutdown.stop_requested.is_set()


def _stop_if_requested() -> None:
    if shutdown.stop_requested.is_set():
        raise Unmeasurable("The run has ended.")
