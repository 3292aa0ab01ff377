"""Draws the problems that an exam's log still lacks, and groups them into calls. It runs in a job.

A batch is the questions of one call, and they are all of one task. A system without `solve_batch`
gets batches of one. So does an interactive task, since each of its problems has its own oracle.
"""

from collections.abc import Iterator
from itertools import groupby

from pytest_rsibench.contract import Task
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.exam_log import ExamLog
from pytest_rsibench.job.questions import Question
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.plan.traits import Traits
from pytest_rsibench.problems.curriculum import Curriculum
from pytest_rsibench.problems.drawing import draw, first_seeds
from pytest_rsibench.store.state import digest

_SPARE = 8


class Batcher:
    def __init__(
        self, curriculum: Curriculum, seed: int, traits: Traits, log: ExamLog, limit: int | None
    ) -> None:
        self._curriculum, self._seed, self._traits, self._log = curriculum, seed, traits, log
        self._limit = limit
        self._batched_inputs: set[str] = set()

    def remaining(self, task: Task) -> Iterator[Question]:
        """The task's questions that are not logged, each with its answer if that is known."""
        seeds = self._curriculum.exam(task)
        for index, drawn_with in enumerate(seeds[: self._limit]):
            if self._log.has(task.name, index):
                continue
            problem = draw(task, drawn_with)
            question = Question(
                problem,
                index,
                len(seeds),
                drawn_with,
                solve_seed=derive(self._seed, "solve", task.name, index),
                input_hash=digest(problem.input) if self._shares_answers(task) else "",
            )
            self._log.recall(question)
            yield question

    def batches(self, task: Task) -> Iterator[list[Question]]:
        """The remaining questions, but for those that can wait for another question's answer."""
        size = 1 if is_interactive(task) else self._traits.batch_size or 1
        if self._shares_answers(task):
            return self._full_batches(task, size)
        return self._fixed_batches(task, size)

    def spare(self, batch: list[Question]) -> Iterator[Question]:
        """A few other problems of the batch's task or, if it has none, of training."""
        task, inputs = batch[0].problem.task, {question.problem.input for question in batch}
        for some in (task, *self._curriculum.suite.train):
            problems = ((seed, draw(some, seed)) for seed in first_seeds(some, _SPARE))
            others = [(seed, problem) for seed, problem in problems if problem.input not in inputs]
            if others:
                for seed, problem in others:
                    yield Question(problem, seed, _SPARE, seed, solve_seed=seed, input_hash="")
                return

    def _shares_answers(self, task: Task) -> bool:
        # The answer to an interactive problem depends on its oracle too.
        return self._traits.deterministic and not is_interactive(task)

    def _fixed_batches(self, task: Task, size: int) -> Iterator[list[Question]]:
        """Batch by position, because an answer may depend on what else its batch holds.

        A batch that is partly done had failed, and was being repeated singly. It goes on that way.
        """
        for number, group in groupby(self.remaining(task), lambda one: one.index // size):
            batch = list(group)
            is_whole = len(batch) == min(size, batch[0].of - number * size)
            # An exam that may stop early is cut into batches by its looks too.
            if (is_whole or self._limit) and all(question.answer is None for question in batch):
                yield batch
            else:
                yield from ([question] for question in batch)

    def _full_batches(self, task: Task, size: int) -> Iterator[list[Question]]:
        """Fill each batch with inputs that the state has never been given."""
        batch: list[Question] = []
        for question in self.remaining(task):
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
