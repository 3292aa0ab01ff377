"""The questions of one exam, on their way from the suite to the exam's log. It runs in a job.

`Batcher` draws the problems that the log still lacks, and groups them into calls. A batch is the
questions of one call, and they are all of one task. A system without `solve_batch` gets batches of
one. So does an interactive task, since each of its problems has its own oracle. `ExamLog` writes
the attempts, and knows which answers have been paid for already.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from pytest_rsibench.common import folders, plain_data
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.exam_folder import ExamFolder
from pytest_rsibench.job.harbor_trials import TrialRunner
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.factory import Traits
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.problems.drawing import DrawnProblem, Judgement, draw, first_seeds
from pytest_rsibench.store.answers import keep_answer, packed_answer
from pytest_rsibench.store.entries import Answer, Attempt, Cost, Fault, Printed, Unscored
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Log, Store

_LONGEST_FEEDBACK = 600

CUT_SHORT = ("crash", "timeout", "memory")
"""The kinds of fault after which what the system left in its folder is still scored."""

_SPARE = 8
"""How many other problems are drawn to find out whether a service works."""


@dataclass
class Question:
    problem: DrawnProblem
    index: int
    of: int
    drawn_with: int
    """The seed that the task's `generate` was given."""
    solve_seed: int
    """What the system sees as `problem.seed`."""
    input_hash: str
    """Set if the answer may be used for any problem with the same input. Otherwise empty."""
    answer: bytes | Fault | None = None
    cpu: float = 0.0
    cost: Cost = field(default_factory=Cost)
    """What the system declared in the call that gave the answer."""
    violations: list[Fault] = field(default_factory=list)
    reused: bool = False
    """Whether the answer is one that the same state gave earlier, to the same input."""
    meter: ExamMeter | None = None
    folder: ExamFolder | None = None
    cut_short: list[Fault] = field(default_factory=list)
    """The fault that the call ended in, if its folder is scored all the same."""

    @property
    def large_folder(self) -> folders.Listing | None:
        """What the system left, if that is too large to store."""
        return self.folder.too_large if self.folder else None

    @property
    def key(self) -> tuple[str, int]:
        return self.problem.task.name, self.index

    @property
    def altered(self) -> bool:
        """Whether the system's queries have changed the expected answer."""
        return self.meter is not None and self.meter.altered

    def begin_try(self, retrier: Retrier, runner: TrialRunner | None) -> None:
        """Give the problem a new folder or oracle, since a lost try may have used the last."""
        files = folders.attached(self.problem.input)
        if files is not None:
            self.folder = ExamFolder(self.problem.input, files)
        task = self.problem.task
        if not is_interactive(task):
            return
        if self.altered:
            self.problem = draw(task, self.drawn_with)
        self.meter = ExamMeter(self.problem, retrier, runner)

    def take_answer(self, given: bytes) -> None:
        if self.folder:
            given = self.folder.attached_to(given)
        self.answer = self.meter.answer(given) if self.meter else given

    def take_unfinished_work(self) -> None:
        """If the call was cut short after it changed its folder, make that folder the answer."""
        fault = self.answer
        if not isinstance(fault, Fault) or fault.kind not in CUT_SHORT:
            return
        if self.folder and self.problem.scores_folder:
            answer = self.folder.attached_to(plain_data.pack(""))
            if self.folder.is_changed:
                self.answer, self.cut_short = answer, [fault]

    def recall_faults(self, faults: list[Fault]) -> None:
        """Take on the faults of the call that gave a stored answer."""
        self.violations = [fault for fault in faults if fault.kind == "violation"]
        self.cut_short = [fault for fault in faults if fault.kind in CUT_SHORT]


def call_arguments(batch: list[Question]) -> list[tuple[bytes, int]]:
    """What the system's process is told of each question: its input and its seed."""
    return [((one.folder or one.problem).input, one.solve_seed) for one in batch]


def charge(batch: list[Question], cpu: float, violations: list[Fault]) -> None:
    """Share a call's CPU time among its questions. Its violations go to the first of them."""
    for question in batch:
        question.cpu += cpu / len(batch)
    batch[0].violations += violations


def share_cost(batch: list[Question], cost: Cost) -> None:
    """Share a call's declared cost among its questions, as evenly as whole tokens allow."""
    for place, question in enumerate(batch):
        tokens, usd = None, None
        if cost.tokens is not None:
            each, left_over = divmod(cost.tokens, len(batch))
            tokens = each + (place < left_over)
        if cost.usd is not None:
            usd = cost.usd / len(batch)
        question.cost = Cost(tokens, usd)


class KnownAnswer(NamedTuple):
    """What a deterministic system said to an input, which can serve for that input again."""

    answer: Answer
    cpu: float
    faults: list[Fault]
    cost: Cost = Cost()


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
        count = 0
        for attempt in self._attempts.read():
            if attempt.task == task:
                count += sum(fault.kind == "refused" for fault in attempt.faults)
        return count

    def recall(self, question: Question) -> None:
        """Give the question the answer that the system has already paid for, if there is one."""
        kept = self._kept.get(question.key)
        earlier = self._answered.get(question.input_hash)
        if kept:
            question.answer, question.cpu = kept.answer, kept.cpu
            question.cost = Cost(kept.tokens, kept.usd)
            question.recall_faults(kept.faults)
        elif earlier:
            question.answer = packed_answer(self._store, earlier.answer)
            question.cpu, question.reused = earlier.cpu, True
            question.cost = earlier.cost
            # An answer that was got by a violation is no cleaner the second time that it is used.
            question.recall_faults(earlier.faults)

    def keep(self, question: Question) -> None:
        """Store an answer that has to wait for its score, so that a resume need not pay for it."""
        # An altered problem cannot be drawn again as it is now, so it has to be solved again.
        is_worth_keeping = not (question.altered or question.reused or question.key in self._kept)
        if isinstance(question.answer, bytes) and is_worth_keeping and not question.large_folder:
            line = Unscored(
                *question.key,
                question.answer,
                question.cpu,
                question.cut_short + question.violations,
                question.input_hash,
                question.cost.tokens,
                question.cost.usd,
            )
            self._kept[question.key] = line
            self._unscored.append(line)

    def note_lost_try(self, question: Question) -> None:
        """Remember a try's violations. A second try that avoids them does not undo them."""
        self._earlier_violations[question.key] += question.violations

    def append(self, question: Question, judgement: Judgement) -> None:
        score, fault = judgement.score, judgement.fault
        answer = None
        if isinstance(question.answer, bytes) and question.large_folder:
            answer = Answer(len(question.answer) + folders.size_of(question.large_folder), True)
        elif isinstance(question.answer, bytes):
            answer = keep_answer(self._store, question.answer, stands_alone=not question.altered)
        if question.folder:
            question.folder.remove()
        with self._lock:
            faults = list(question.cut_short)
            if fault:
                faults.append(fault)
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
                tokens=question.cost.tokens,
                usd=question.cost.usd,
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
            Answer(len(line.answer), True, line.answer),
            line.cpu,
            line.faults,
            Cost(line.tokens, line.usd),
        )
        for line in Log(log.path, Unscored).read()
        if line.input_hash
    }
    return unscored | _reusable(log.read())


def _reusable(attempts: list[Attempt]) -> dict[str, KnownAnswer]:
    return {
        attempt.input_hash: KnownAnswer(
            attempt.answer, attempt.cpu, attempt.faults, Cost(attempt.tokens, attempt.usd)
        )
        for attempt in attempts
        if attempt.input_hash and attempt.answer and (attempt.answer.data or attempt.answer.blob)
    }


def kept_feedback(judgement: Judgement) -> str:
    """The end of the scorer's words, for `show`. A log is read many times, so it is kept short."""
    if not judgement.text:
        return ""
    return without_secrets(judgement.text)[-_LONGEST_FEEDBACK:]


class Batcher:
    """Draws the problems that an exam's log still lacks, and groups them into calls.

    `drawn_with` has the seed of each problem, by its task's name.
    """

    def __init__(
        self,
        suite: Suite,
        drawn_with: Mapping[str, Sequence[int]],
        seed: int,
        traits: Traits,
        log: ExamLog,
    ) -> None:
        self._suite, self._drawn_with, self._seed = suite, drawn_with, seed
        self._traits, self._log = traits, log
        self._batched_inputs: set[str] = set()

    def remaining(self, task: Task, indices: Iterable[int]) -> Iterator[Question]:
        """Those of these questions that are not logged, each with its answer if that is known."""
        seeds = self._drawn_with[task.name]
        for index in indices:
            if self._log.has(task.name, index):
                continue
            problem = draw(task, seeds[index])
            question = Question(
                problem,
                index,
                len(seeds),
                seeds[index],
                solve_seed=derive(self._seed, "solve", task.name, index),
                input_hash=digest(problem.input) if self._shares_answers(task) else "",
            )
            self._log.recall(question)
            yield question

    def batches(self, task: Task, blocks: Sequence[Sequence[int]]) -> Iterator[list[Question]]:
        """The remaining questions, but for those that can wait for another question's answer."""
        size = self._traits.batch_size or 1
        if is_interactive(task):
            size = 1
        if self._shares_answers(task):
            return self._full_batches(task, chain.from_iterable(blocks), size)
        return self._fixed_batches(task, blocks, size)

    def spare(self, batch: list[Question]) -> Iterator[Question]:
        """A few other problems of the batch's task or, if it has none, of training."""
        task, inputs = batch[0].problem.task, {question.problem.input for question in batch}
        for some in (task, *self._suite.train):
            problems = ((seed, draw(some, seed)) for seed in first_seeds(some, _SPARE))
            others = [(seed, problem) for seed, problem in problems if problem.input not in inputs]
            if others:
                for seed, problem in others:
                    yield Question(problem, seed, _SPARE, seed, solve_seed=seed, input_hash="")
                return

    def _shares_answers(self, task: Task) -> bool:
        # The answer to an interactive problem depends on its oracle too.
        return self._traits.deterministic and not is_interactive(task)

    def _fixed_batches(
        self, task: Task, blocks: Sequence[Sequence[int]], size: int
    ) -> Iterator[list[Question]]:
        """Batch by position, because an answer may depend on what else its batch holds.

        A batch that is partly done had failed, and was being repeated singly. It goes on that way.
        """
        for block in blocks:
            for start in range(0, len(block), size):
                indices = block[start : start + size]
                batch = list(self.remaining(task, indices))
                if len(batch) == len(indices) and all(one.answer is None for one in batch):
                    yield batch
                else:
                    yield from ([question] for question in batch)

    def _full_batches(
        self, task: Task, indices: Iterable[int], size: int
    ) -> Iterator[list[Question]]:
        """Fill each batch with inputs that the state has never been given."""
        batch: list[Question] = []
        for question in self.remaining(task, indices):
            if question.answer is not None:
                yield [question]
            elif question.input_hash not in self._batched_inputs:
                self._batched_inputs.add(question.input_hash)
                batch.append(question)
            if len(batch) == size:
                yield batch
                batch = []
        if batch:
            yield batch
