"""Puts an exam's problems to the system one at a time, in a job."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pytest_rsibench.contract import Task
from pytest_rsibench.contract.failures import BrokenSuite, CapReached, Unmeasurable
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.problems.drawing import DrawnProblem, draw
from pytest_rsibench.sandbox.sandbox import Faulted, Sandbox
from pytest_rsibench.store.answers import keep_answer
from pytest_rsibench.store.entries import Attempt, Fault, Printed, Unscored
from pytest_rsibench.store.store import Log, Store

if TYPE_CHECKING:
    from pytest_rsibench.job.exam import Exam, TaskOrGoal

_QUICK = 0.05
"""Seconds. Behind a slower call nothing is queued, so a stop costs only the call in flight."""
_SMALL = 4096
"""Bytes of input that any socket holds, so that queueing it cannot block the job."""


@dataclass
class Question:
    problem: DrawnProblem
    index: int
    of: int
    call_id: int | None = None
    answer: bytes | Fault | None = None
    cpu: float = 0.0
    violations: list[Fault] = field(default_factory=list)
    kept: bool = False
    """Whether the log has its answer as `Unscored`."""
    meter: ExamMeter | None = None

    @property
    def altered(self) -> bool:
        return self.meter is not None and self.meter.altered

    def take(self, given: bytes) -> None:
        self.answer = self.meter.answer(given) if self.meter else given


class ExamLoop:
    """Draws each problem, has the system solve it, scores the answer, and appends it to the log.

    The state is set before each task, and again in the new process after one dies. A fault costs
    the one problem that it happened on. The loop draws one problem ahead. While calls are quick it
    also queues that problem, so that the system need not wait for the last answer to be scored.

    In an outage the one call that failed is tried again. If that is the scorer's, the answers in
    hand are logged first, so that a resumed run need not pay for them again.
    """

    def __init__(self, exam: "Exam", job: Job, store: Store) -> None:
        self._exam, self._job, self._store = exam, job, store
        self._curriculum = job.curriculum(exam.plan, exam.seed)
        self._log = store.exam(exam.factory, exam.seed, exam.state)
        self._unscored = Log(self._log.path, Unscored)
        self._kept: dict[tuple[str, int], Unscored] = {}
        self._retrier = Retrier(exam.plan.limits, store, self._log.path)
        self._system: SandboxedSystem | None = None
        self._restored_for: str | None = None
        self._violations: list[Fault] = []
        self._explained: set[tuple[str, str]] = set()

    def run(self) -> None:
        self._log.drop_partial_line()
        done = {attempt.key for attempt in self._log.read()}
        self._kept = {line.key: line for line in self._unscored.read()}
        try:
            self._examine_all(done)
        finally:
            if self._system is not None:
                self._system.sandbox.close(wait=False)
                self._keep_output(self._system.sandbox)

    def _keep_output(self, sandbox: Sandbox) -> None:
        if output := sandbox.take_output():
            Log(self._log.path, Printed).append(Printed(output))

    def _examine_all(self, done: set[tuple[str, int]]) -> None:
        for task in map(self._task, self._exam.tasks):
            self._examine(task, done)

    def _task(self, given: "TaskOrGoal") -> Task:
        if isinstance(given, str):
            return self._curriculum.tasks[given]
        task = self._curriculum.goal_task(self._store.get(given.digest))
        if task is None or task.name != given.name:
            raise BrokenSuite(
                f"goal_task() no longer gives the task {given.name!r} for the goal that gave it in "
                "training. It must depend on the goal alone."
            )
        return task

    def _examine(self, task: Task, done: set[tuple[str, int]]) -> None:
        seeds, waiting = self._curriculum.exam(task), deque[Question]()
        for index in (index for index in range(len(seeds)) if (task.name, index) not in done):
            try:
                waiting.append(self._question(draw(task, seeds[index]), index, len(seeds)))
            except Unmeasurable:
                if waiting:  # The system may have solved the one before it already.
                    self._attempt(*waiting)
                raise
            if len(waiting) > 1:
                self._attempt(waiting.popleft(), waiting[0])
        if waiting:
            self._attempt(*waiting)

    def _question(self, problem: DrawnProblem, index: int, of: int) -> Question:
        if kept := self._kept.get((problem.task.name, index)):
            return Question(problem, index, of, None, kept.answer, kept.cpu, kept.faults, True)
        return Question(problem, index, of)

    def _attempt(self, question: Question, following: Question | None = None) -> None:
        if question.answer is None:
            self._retrier.call("solve()", lambda: self._answer(question, following))
        score, fault = self._retrier.call("the scorer", lambda: self._score(question, following))
        self._append(question, score, fault)

    def _append(self, question: Question, score: float, fault: Fault | None) -> None:
        task = question.problem.task.name
        faults = [self._brief(task, fault) for fault in (fault, *question.violations) if fault]
        answer = None
        if isinstance(question.answer, bytes):
            answer = keep_answer(self._store, question.answer, stands_alone=not question.altered)
        self._log.append(
            Attempt(task, question.index, question.of, score, question.cpu, faults, answer)
        )

    def _answer(self, question: Question, following: Question | None) -> None:
        try:
            question.take(self._solve(question, following))
        except Faulted as faulted:
            stop_if_requested()  # Whatever ended the run may have caused the fault.
            question.answer = faulted.fault
        assert self._system is not None
        question.cpu, violations = self._system.sandbox.take_usage()
        question.violations, self._violations = self._violations + violations, []

    def _score(self, question: Question, following: Question | None) -> tuple[float, Fault | None]:
        reseed(derive(self._exam.seed, "scoring", question.problem.task.name, question.index))
        try:
            return self._judge(question)
        except (Outage, CapReached):
            if following and self._system and following.call_id in self._system.sandbox.pending:
                with suppress(Outage):  # It is posted again in its turn.
                    self._answer(following, None)
                self._keep(following)
            raise

    def _judge(self, question: Question) -> tuple[float, Fault | None]:
        if not isinstance(question.answer, bytes):
            return 0.0, question.answer
        try:
            self._job.costs.check(self._exam.plan.limits.caps)
            return question.problem.score(question.answer, self._retrier.retry_on)
        except (Outage, Unmeasurable):
            self._keep(question)
            raise

    def _keep(self, question: Question) -> None:
        # An altered problem cannot be drawn again as it is now, so it has to be solved again.
        if isinstance(answer := question.answer, bytes) and not (question.kept or question.altered):
            task, index = question.problem.task.name, question.index
            self._kept[task, index] = Unscored(
                task, index, answer, question.cpu, question.violations
            )
            self._unscored.append(self._kept[task, index])
            question.kept = True

    def _solve(self, question: Question, following: Question | None) -> bytes:
        task, caps = question.problem.task, self._exam.plan.limits.caps
        self._job.costs.check(caps)
        sandbox = self._ready_for(task.name)
        if question.call_id is None or question.call_id not in sandbox.pending:
            stop_if_requested()
            question.call_id = self._post(sandbox, question)
        if following:
            following.call_id = None  # If an earlier try queued it, that call was dropped.
        if is_interactive(task):
            reseed(derive(self._exam.seed, "oracle", task.name, question.index))
        elif caps:
            pass  # A queued call would start before the cost of this one is known.
        elif following and following.answer is None and _may_queue(sandbox, following):
            following.call_id = self._post(sandbox, following)
        answer: bytes = sandbox.wait(question.call_id)
        return answer

    def _post(self, sandbox: Sandbox, question: Question) -> int:
        arguments = question.problem.input, self._seed_of(question)
        return sandbox.post("solve", *arguments, handler=self._meter(question))

    def _seed_of(self, question: Question) -> int:
        return derive(self._exam.seed, "solve", question.problem.task.name, question.index)

    def _meter(self, question: Question) -> ExamMeter | None:
        """An oracle for one try at the problem. A try that was lost may have altered it."""
        if not is_interactive(task := question.problem.task):
            return None
        if question.altered:
            question.problem = draw(task, self._curriculum.exam(task)[question.index])
        question.meter = ExamMeter(question.problem, self._retrier)
        return question.meter

    def _ready_for(self, task: str) -> Sandbox:
        exam = self._exam
        if self._system is None or not self._system.sandbox.alive:
            if self._system is not None:
                self._keep_output(self._system.sandbox)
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


def _may_queue(sandbox: Sandbox, question: Question) -> bool:
    quick = sandbox.seconds.get("solve", _QUICK) < _QUICK and len(question.problem.input) < _SMALL
    return quick and not shutdown.stop_requested.is_set()


def stop_if_requested() -> None:
    if shutdown.stop_requested.is_set():
        raise Unmeasurable("The run has ended.")
