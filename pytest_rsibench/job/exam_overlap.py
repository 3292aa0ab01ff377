"""Puts many of an exam's batches to the system at once, from threads, under `--rsi-concurrency`.

It runs in a job, and leaves two things undone: the calls that were in flight at a hang or a death,
and any task whose suite failed. `job.exam` then takes those one at a time, so that each fault is
charged to the problem or the task that caused it.

Among overlapping calls it is not known whose a hang or a death was. A problem that ends the process
twice more when it is asked alone is the cause, and the others are let off. If none does, the fault
was a matter of chance, and is still charged: a death to the last of those problems, and a hang to
one problem of every call that was late. So concurrency never makes a system look safer than it is.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice

from pytest_rsibench.common.failures import RunStopped, Unmeasurable, printable
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.job.exam_step import ExamProcess, ExamStep
from pytest_rsibench.job.questions import ExamLog, Question, call_arguments, charge, share_cost
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.job.shutdown import stop_if_requested
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.problems.drawing import Judgement
from pytest_rsibench.sandbox.messages import CallResult
from pytest_rsibench.sandbox.overlap import NotSent, Overlap, Undecided
from pytest_rsibench.sandbox.sandbox import Faulted, Sandbox
from pytest_rsibench.store.entries import Fault

_DRAWN_PER_CALL = 50
"""How many batches are drawn at a time, for each call in flight. Drawing seeds the global
generators, which a scorer may use too, so it waits until nothing is in flight."""


def attempt_all(attempts: Iterator[Callable[[], None]], concurrency: int) -> None:
    """Start the attempts in order, from threads. Taking one from the iterator draws its batch."""
    while True:
        drawn = list(islice(attempts, concurrency * _DRAWN_PER_CALL))
        if not drawn:
            return
        # With twice as many threads as calls, the scorer does not hold up the system.
        with ThreadPoolExecutor(2 * concurrency) as threads:
            started = [threads.submit(attempt) for attempt in drawn]
        for attempt in started:
            attempt.result()


@dataclass
class LostCalls:
    """The calls that were in flight when one process was lost."""

    fault: Fault
    batches: list[list[Question]] = field(default_factory=list)
    _is_settled: bool = False

    def settle(self, step: ExamStep, process: ExamProcess) -> None:
        """Repeat the questions alone as far as needed, and log each."""
        self.batches.sort(key=lambda batch: batch[0].key)
        questions = self._questions()
        # Calls that overlap need more memory together than any of them does alone.
        if self.fault.kind != "memory" and not self._finds_cause(questions, step, process):
            for question in self._payers():
                question.answer = self.fault
        self._is_settled = True
        for question in questions:
            step.attempt([question], process)

    def charge_if_unsettled(self, log: ExamLog) -> None:
        """If the run stops first, log the fault now. A resumed run would know nothing of it."""
        if not self._is_settled and self.fault.kind != "memory":
            for question in self._payers():
                question.answer = self.fault
        for question in self._questions():
            if log.has(*question.key):
                continue
            question.take_unfinished_work()
            if isinstance(question.answer, Fault):
                log.append(question, Judgement(0.0, question.answer))
            else:
                log.keep(question)

    def _finds_cause(self, questions: list[Question], step: ExamStep, process: ExamProcess) -> bool:
        """Ask the questions alone, and say whether one of them ends the process twice."""
        suspects = questions
        if len(questions) == 1 or self.fault.kind != "timeout":
            # The last question is charged with the fault unless another turns out to be the cause.
            # Asking it again could not change who is charged, so that call is saved.
            suspects = questions[:-1]
        for question in suspects:
            fault = step.solve([question], process)
            if fault is None:
                continue
            fails_again = False
            if process.was_lost:
                second_fault = step.solve([question], process)
                fails_again = second_fault is not None and process.was_lost
            question.answer = fault
            if fails_again:
                return True
        return False

    def _questions(self) -> list[Question]:
        return list(chain.from_iterable(self.batches))

    def _payers(self) -> list[Question]:
        """The questions that are charged with the fault if none is found to be its cause."""
        if self.fault.kind == "timeout":
            return [batch[-1] for batch in self.batches]
        return [batch[-1] for batch in self.batches[-1:]]


class _Skipped(Exception):
    """The call was not started, because another call has stopped the exam or its task."""


class OverlappingCalls:
    """The solver that has many calls in flight in the process of one side.

    All sides share `stopped`, which is set once no more calls may start.
    """

    overlaps = True

    def __init__(
        self,
        step: ExamStep,
        process: ExamProcess,
        limits: Limits,
        log: ExamLog,
        retrier: Retrier,
        stopped: threading.Event,
    ) -> None:
        self._step, self._process, self._limits = step, process, limits
        self._log, self._retrier = log, retrier
        self._overlap: Overlap | None = None
        self._starting = threading.Lock()
        self._broken_tasks: set[str] = set()
        self._stopped = stopped
        self._losses: dict[Overlap, LostCalls] = {}

    def close(self) -> None:
        """Call this once no call is in flight."""
        if self._overlap is not None:
            self._overlap.close()

    def settle_losses(self) -> None:
        """Ask the calls that were lost with a process again, one at a time."""
        for loss in self._losses.values():
            loss.settle(self._step, self._process)

    def charge_unsettled_losses(self) -> None:
        for loss in self._losses.values():
            loss.charge_if_unsettled(self._log)

    def solve(self, batch: list[Question]) -> list[bytes]:
        result = self._call(batch)
        charge(batch, result.cpu, [])
        fault = result.fault
        if isinstance(fault, Outage):
            raise fault
        if fault:
            raise Faulted(Fault(fault.kind, printable(fault.message), fault.detail.strip()))
        assert isinstance(result.value, list)
        return result.value

    def attempt(self, batch: list[Question]) -> None:
        try:
            self._check_wanted(batch)
            self._step.attempt(batch, self)
        except _Skipped:
            pass
        except RunStopped:
            self._stopped.set()  # The calls in flight finish and are logged. No more start.
            raise
        except Undecided as undecided:
            self._leave_for_later(batch)
            if undecided.fault is not None:
                loss = self._losses.setdefault(undecided.overlap, LostCalls(undecided.fault))
                loss.batches.append(batch)
        except Unmeasurable:
            self._broken_tasks.add(batch[0].problem.task.name)
            self._leave_for_later(batch)
        except BaseException:
            self._stopped.set()
            raise

    def _leave_for_later(self, batch: list[Question]) -> None:
        stop_if_requested()
        unanswered = [question for question in batch if question.answer is None]
        if unanswered:
            self._retrier.record_loss(retries=1)
        for question in unanswered:
            self._log.note_lost_try(question)
            question.violations = []

    def _check_wanted(self, batch: list[Question]) -> None:
        if self._stopped.is_set() or batch[0].problem.task.name in self._broken_tasks:
            raise _Skipped

    def _call(self, batch: list[Question]) -> CallResult:
        while True:
            self._check_wanted(batch)
            try:
                overlap = self._usable_overlap(batch)
                result = overlap.call(
                    "solve",
                    call_arguments(batch),
                    handler=batch[0].meter,
                    violations=batch[0].violations,
                )
            except NotSent:
                continue  # The process was lost just now, so the next turn starts another.
            share_cost(batch, overlap.costs.take(result.id))
            return result

    def _usable_overlap(self, batch: list[Question]) -> Overlap:
        with self._starting:
            if self._overlap is not None and not self._overlap.usable:
                self._overlap.close()
                self._overlap = None
            if self._overlap is None:
                sandbox = self._process.ready_for(batch)
                assert isinstance(sandbox, Sandbox), "calls never overlap under --rsi-debug"
                self._overlap = Overlap(sandbox, self._limits.timeout)
            return self._overlap
