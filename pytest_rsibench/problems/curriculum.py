"""Chooses the training and exam problems of one seed, which are the same for every arm.

It runs in a job, for training, exams and the contract check.
"""

import random
from functools import lru_cache
from typing import NamedTuple

from pytest_rsibench.common import plain_data
from pytest_rsibench.contract import Task
from pytest_rsibench.contract.errors import is_unicode
from pytest_rsibench.contract.suite import check_task
from pytest_rsibench.plan.plan import Sizes
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.problems.drawing import (
    SHAPE_ERRORS,
    DrawnProblem,
    draw,
    exam_seeds,
    selection_seeds,
    suites_fault,
    training_seeds,
)
from pytest_rsibench.problems.identity import SuiteInputs


class Batch(NamedTuple):
    """Identifies a list of training problems: a cycle's own, or those of a goal proposed in it."""

    cycle: int
    goal: bytes | None = None


class Curriculum:
    def __init__(self, inputs: SuiteInputs, sizes: Sizes, seed: int) -> None:
        self.suite = suite = inputs.suite
        self._inputs, self._sizes, self._seed = inputs, sizes, seed
        self.tasks = {task.name: task for task in (*suite.train, *suite.heldout, *suite.shifted)}
        # Older batches are drawn again if the system comes back to them.
        self.batch = lru_cache(maxsize=32)(self._draw_batch)

    def goal_task(self, packed_goal: bytes) -> Task | None:
        """The goal's task, or None if it is invalid or is a task of any split."""
        if self.suite.goal_task is None:
            return None
        goal = plain_data.unpack(packed_goal)
        with suites_fault("goal_task()"):
            try:
                task = self.suite.goal_task(goal)
            except SHAPE_ERRORS:
                return None
            if not is_unicode(str(getattr(task, "name", ""))):  # The system's text, not a bug.
                return None
            check_task(task)
        if task.name in self.tasks or self._inputs.include(task):
            return None
        # A task with one problem cannot supply both a practice problem and an unseen one.
        return None if getattr(task, "distinct_problems", None) == 1 else task

    def exam(self, task: Task) -> list[int]:
        """The seeds of the task's exam problems."""
        if any(task.name == other.name for other in self.suite.train):
            return selection_seeds(task, self._seed, self._sizes.problems)
        practised = all(task.name != other.name for other in self.suite.heldout)
        count = self._sizes.problems if practised else self._sizes.heldout_problems
        return exam_seeds(task, self._seed, count, practised=practised)

    def other_problem(self, batch: Batch, position: int) -> DrawnProblem:
        """Another problem of the same task, always the same one, for the placebo to go by."""
        problems = self.batch(batch)
        task = problems[position].task
        for step in range(1, len(problems)):
            other = problems[(position + step) % len(problems)]
            if other.task.name == task.name:
                return other
        # It is its task's only problem in this cycle, so take the one that the next cycle has.
        examined = all(task.name != other.name for other in self.suite.train)
        return draw(
            task, training_seeds(task, self._seed, batch.cycle + 1, 1, examined=examined)[0]
        )

    def _draw_batch(self, batch: Batch) -> list[DrawnProblem]:
        shifted = batch.cycle > self._sizes.cycles and bool(self.suite.shifted)
        if batch.goal is None:
            tasks = list(self.suite.shifted if shifted else self.suite.train)
        else:
            task = self.goal_task(batch.goal)
            tasks = [task] if task else []
        examined = shifted or batch.goal is not None
        count = self._sizes.problems
        problems = [
            draw(task, seed)
            for task in sorted(tasks, key=lambda task: task.name)
            for seed in training_seeds(task, self._seed, batch.cycle, count, examined=examined)
        ]
        # Shuffle, or the order would tell the system which task each problem is from.
        random.Random(derive(self._seed, "shuffle", batch.cycle)).shuffle(problems)
        return problems
