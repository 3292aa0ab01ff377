"""Checks a suite for `check`, in a job. It makes no call to the system."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_rsibench.checkup.findings import Finding, finding
from pytest_rsibench.contract import Task
from pytest_rsibench.contract.errors import show
from pytest_rsibench.contract.suite import scale_of
from pytest_rsibench.job.main import Job
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.curriculum import Batch
from pytest_rsibench.problems.drawing import DrawnProblem, draw, first_seeds
from pytest_rsibench.problems.identity import content_id, is_exempt
from pytest_rsibench.record.audits.probes import try_suite
from pytest_rsibench.store.store import Store

_NO_LEAK = "training draws no held-out problem"
_RIGHT_WAY_UP = "a right answer scores above a wrong one"
_SCORER_WORKS = "the scorer works"
_STRICT = "the scorer gives no credit for no answer"

_MOST_TASKS = 4
"""The most tasks of each split that are checked, since a scorer may be a paid judge."""


@dataclass(frozen=True)
class LeakSearch:
    """Compares the first seed's exam with its training, at their full sizes. It calls no system."""

    plan: Plan

    def run(self, job: Job, store: Store) -> Finding:
        plan = self.plan
        curriculum = job.curriculum(plan, plan.seeds[0])
        tasks = [task for task in curriculum.suite.heldout if not is_exempt(task)]
        exam = [draw(task, seed) for task in tasks for seed in curriculum.exam(task)]
        trained = {
            content_id(problem)
            for number in range(1, plan.sizes.cycles + 1)
            if exam
            for problem in curriculum.batch(Batch(number))
        }
        leaked = [problem for problem in exam if content_id(problem) in trained]
        if not leaked:
            return finding(_NO_LEAK, None)
        return finding(
            _NO_LEAK,
            f"Training also draws {len(leaked):,} of the {len(exam):,} held-out problems of seed "
            f"{plan.seeds[0]}, such as {show(pickle.loads(leaked[0].input))} in task "
            f"{leaked[0].task.name!r}. A run credits no gain on those. Give the held-out tasks "
            "problems of their own.",
        )


@dataclass(frozen=True)
class LossSearch:
    """Searches for a task whose `evaluate` is a loss, and which does not say so."""

    plan: Plan

    def run(self, job: Job, store: Store) -> Finding:
        suite = job.suite(self.plan.suite)
        for split in (suite.train, suite.heldout, suite.shifted):
            task = next(filter(_rewards_error, list(split)[:_MOST_TASKS]), None)
            if task is not None:
                return finding(
                    _RIGHT_WAY_UP,
                    f"Task {task.name!r} gives its own expected answer no credit, and wrong ones "
                    "more, so its evaluate() looks like a loss. Set best=0 on the task, and "
                    "`worst` to the loss that deserves no credit.",
                )
        return finding(_RIGHT_WAY_UP, None)


@dataclass(frozen=True)
class LeniencySearch:
    """Tries the scorer as a run does before its first call to the system."""

    plan: Plan

    def run(self, job: Job, store: Store) -> list[Finding]:
        tried = try_suite(job.suite(self.plan.suite), self.plan)
        if tried.fault:
            return [finding(_SCORER_WORKS, tried.fault)]
        if tried.accepts_empty:
            message = (
                "It gives full marks to an empty answer. If it does so to every real one too, a "
                "run is void. Make it stricter, as the scorer `answer` is."
            )
            return [Finding(_STRICT, "note", message)]
        return [Finding(_STRICT, "note", tried.found)] if tried.found else []


def _rewards_error(task: Task) -> bool:
    """An expected value need not be an answer at all, so scoring 0 is not enough to go by."""
    problem, *others = (draw(task, seed) for seed in first_seeds(task, 4))
    if problem.expected is None:
        return False
    own = _unclipped(problem, problem.expected)
    if own is None or own > 0:
        return False
    wrong = [other.expected for other in others if show(other.expected) != show(problem.expected)]
    with suppress(TypeError, ValueError):
        wrong = [_moved(problem.expected, step) for step in (1, -1)]
    return bool(wrong) and all((_unclipped(problem, one) or 0) > 0 for one in wrong)


def _moved(value: Any, step: int) -> Any:
    if isinstance(value, list | tuple):
        return [_moved(item, step) for item in value]
    return value + step


def _unclipped(problem: DrawnProblem, answer: object) -> float | None:
    result: Any = problem.evaluated(answer)
    with suppress(TypeError, ValueError, OverflowError):
        worst, best = scale_of(problem.task)
        return (float(result) - worst) / (best - worst)
    return None
