"""Decides which problems pay for a death or a hang among overlapping calls. It runs in a job.

Alone, each such fault would cost the problem that it happened on. Among overlapping calls it is not
known whose it was, so the calls that were in flight are repeated one at a time. A problem that then
ends the process twice more is the cause, and the others are let off. If none does, the fault was a
matter of chance, and is still charged: a death to the last problem of those, and a hang to one
problem of every call that was late. So concurrency never makes a system look safer than it is.
"""

from dataclasses import dataclass, field

from pytest_rsibench.job.exam_log import ExamLog
from pytest_rsibench.job.exam_process import ExamProcess
from pytest_rsibench.job.exam_step import ExamStep
from pytest_rsibench.job.questions import Question
from pytest_rsibench.problems.drawing import Judgement
from pytest_rsibench.store.entries import Fault


@dataclass
class LostCalls:
    """The calls that were in flight when one process was lost."""

    fault: Fault
    batches: list[list[Question]] = field(default_factory=list)
    _is_settled: bool = False

    def settle(self, step: ExamStep, process: ExamProcess) -> None:
        """Repeat the questions alone as far as needed, and log each."""
        self.batches.sort(key=lambda batch: batch[0].key)
        questions = [question for batch in self.batches for question in batch]
        # Calls that overlap need more memory together than any of them does alone.
        if self.fault.kind != "memory" and not self._finds_cause(questions, step, process):
            for question in self._payers():
                question.answer = self.fault
        self._is_settled = True
        for question in questions:
            step.attempt([question], process)

    def charge_if_unsettled(self, log: ExamLog) -> None:
        """If the run stops first, log the fault now. A resumed run would know nothing of it."""
        payers = [] if self._is_settled or self.fault.kind == "memory" else self._payers()
        for question in payers:
            question.answer = self.fault
        for question in (question for batch in self.batches for question in batch):
            if log.has(*question.key):
                continue
            if isinstance(question.answer, Fault):
                log.append(question, Judgement(0.0, question.answer))
            else:
                log.keep(question)

    def _finds_cause(self, questions: list[Question], step: ExamStep, process: ExamProcess) -> bool:
        # One that will pay unless another is the cause need not be tried.
        is_alone = len(questions) == 1 or self.fault.kind != "timeout"
        for question in questions[:-1] if is_alone else questions:
            fault = step.solve([question], process)
            if fault is None:
                continue
            fails_again = process.was_lost and step.solve([question], process) and process.was_lost
            question.answer = fault
            if fails_again:
                return True
        return False

    def _payers(self) -> list[Question]:
        charged = self.batches if self.fault.kind == "timeout" else self.batches[-1:]
        return [batch[-1] for batch in charged]
