"""An exam's log, as the job that fills it sees it: what is done, and which answers are in hand."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from pytest_rsibench.contract.secrets import without_secrets
from pytest_rsibench.job.questions import Question
from pytest_rsibench.problems.drawing import Judgement
from pytest_rsibench.store.answers import keep_answer, packed_answer
from pytest_rsibench.store.entries import Answer, Attempt, Fault, Printed, Unscored
from pytest_rsibench.store.store import Log, Store

_LONGEST_FEEDBACK = 600


class KnownAnswer(NamedTuple):
    """What a deterministic system said to an input, which can serve for that input again."""

    answer: Answer
    cpu: float
    faults: list[Fault]


class ExamLog:
    """Writes an exam's attempts to its log. Any thread may use it.

    `answered` has the answers that a deterministic system gave from this state at other seeds, by
    the hash of their input.
    """

    def __init__(
        self, store: Store, log: Log[Attempt], answered: Mapping[str, KnownAnswer]
    ) -> None:
        log.drop_partial_line()
        attempts = log.read()
        self._store, self._attempts, self._unscored = store, log, Log(log.path, Unscored)
        self._done = {attempt.key for attempt in attempts}
        self._kept = {line.key: line for line in self._unscored.read()}
        self._answered = {**answered, **known_answers(log)}
        self._earlier_violations: defaultdict[tuple[str, int], list[Fault]] = defaultdict(list)
        self._explained: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def has(self, task: str, index: int) -> bool:
        return (task, index) in self._done

    def refusals(self, task: str) -> int:
        """How many of the task's problems kept failing while the service answered others."""
        attempts = (attempt for attempt in self._attempts.read() if attempt.task == task)
        return sum(fault.kind == "refused" for attempt in attempts for fault in attempt.faults)

    def recall(self, question: Question) -> None:
        """Give the question the answer that the system has already paid for, if there is one."""
        kept = self._kept.get(question.key)
        earlier = self._answered.get(question.input_hash)
        if kept:
            question.answer, question.cpu = kept.answer, kept.cpu
            question.violations = list(kept.faults)
        elif earlier:
            question.answer = packed_answer(self._store, earlier.answer)
            question.cpu, question.reused = earlier.cpu, True
            # An answer that was got by a violation is no cleaner the second time that it is used.
            question.violations = [fault for fault in earlier.faults if fault.kind == "violation"]

    def keep(self, question: Question) -> None:
        """Store an answer that has to wait for its score, so that a resume need not pay for it."""
        # An altered problem cannot be drawn again as it is now, so it has to be solved again.
        is_worth_keeping = not (question.altered or question.reused or question.key in self._kept)
        if isinstance(question.answer, bytes) and is_worth_keeping:
            line = Unscored(
                *question.key,
                question.answer,
                question.cpu,
                question.violations,
                question.input_hash,
            )
            self._kept[question.key] = line
            self._unscored.append(line)

    def note_lost_try(self, question: Question) -> None:
        """Remember a try's violations. A second try that avoids them does not undo them."""
        self._earlier_violations[question.key] += question.violations

    def append(self, question: Question, judgement: Judgement) -> None:
        score, fault = judgement.score, judgement.fault
        answer = None
        if isinstance(question.answer, bytes):
            answer = keep_answer(self._store, question.answer, stands_alone=not question.altered)
        with self._lock:
            faults = [fault] if fault else []
            faults += dict.fromkeys(self._earlier_violations[question.key] + question.violations)
            task, index = question.key
            attempt = Attempt(
                task,
                index,
                question.of,
                score,
                question.cpu,
                [self._without_repeated_detail(task, one) for one in faults],
                answer,
                question.input_hash,
                question.reused,
                kept_feedback(judgement),
                judgement.reading,
                question.problem.group,
            )
            self._attempts.append(attempt)
            self._done.add(attempt.key)
            self._answered |= _reusable([attempt])

    def append_output(self, output: str) -> None:
        if output:
            Log(self._attempts.path, Printed).append(Printed(output))

    def _without_repeated_detail(self, task: str, fault: Fault) -> Fault:
        """Keep a traceback for each kind of fault, not for each of a thousand problems."""
        if (task, fault.kind) in self._explained:
            return replace(fault, detail="")
        self._explained.add((task, fault.kind))
        return fault


def known_answers(log: Log[Attempt]) -> dict[str, KnownAnswer]:
    """An exam's answers that can serve again, scored or not, by the hash of their input."""
    unscored = {
        line.input_hash: KnownAnswer(
            Answer(len(line.answer), True, line.answer), line.cpu, line.faults
        )
        for line in Log(log.path, Unscored).read()
        if line.input_hash
    }
    return unscored | _reusable(log.read())


def _reusable(attempts: list[Attempt]) -> dict[str, KnownAnswer]:
    return {
        attempt.input_hash: KnownAnswer(attempt.answer, attempt.cpu, attempt.faults)
        for attempt in attempts
        if attempt.input_hash and attempt.answer and (attempt.answer.data or attempt.answer.blob)
    }


def kept_feedback(judgement: Judgement) -> str:
    """The end of the scorer's words, for `show`. A log is read many times, so it is kept short."""
    return without_secrets(judgement.text)[-_LONGEST_FEEDBACK:] if judgement.text else ""
