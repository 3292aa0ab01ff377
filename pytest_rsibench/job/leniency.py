"""Finds a scorer that gives credit for no answer at all. It runs in a job, and calls no system."""

import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import BrokenSuite
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.drawing import DrawnProblem, draw, first_seeds
from pytest_rsibench.store.store import Log, Store

_MOST_TASKS = 2
"""A scorer may be a paid judge, so it is tried on few."""
_DRAWS = 8
_PROBLEMS = 3
_CREDIT = 0.5


class Leniency(Struct):
    found: str


def leniency_log(store: Store, plan: Plan) -> Log[Leniency]:
    return store.log("scorer", plan.seeds[0], Leniency)


@dataclass(frozen=True)
class TryScorer(LoggedWork):
    phase = "exams"

    plan: Plan

    def log(self, store: Store) -> Path:
        return leniency_log(store, self.plan).path

    def needs(self, store: Store) -> list[Path]:
        return [self.log(store)]

    def run(self, job: Job, store: Store) -> None:
        plan, log = self.plan, leniency_log(store, self.plan)
        log.drop_partial_line()
        suite = job.curriculum(plan, plan.seeds[0]).suite
        log.append(Leniency(leniency(suite, lambda: job.costs.check(plan.limits.caps))))


def leniency(suite: Suite, check_caps: Callable[[], None] = lambda: None) -> str:
    """A sentence on what gets credit that should not. Empty if nothing does."""
    for task in list(suite.heldout)[:_MOST_TASKS]:
        with suppress(BrokenSuite, Outage):  # The exams report these.
            if what := _credited(task, check_caps):
                return (
                    f"The scorer of task {task.name!r} gives credit to {what}, so a system can "
                    "gain without answering. Make it stricter, as the scorer `answer` is."
                )
    return ""


def _credited(task: Task, check_caps: Callable[[], None]) -> str | None:
    """One problem can give credit by chance, so it takes all of a few with different answers."""
    if is_interactive(task) or getattr(task, "_has_folders", False):
        return None
    drawn = (draw(task, seed) for seed in first_seeds(task, _DRAWS))
    by_answer = {str(problem.expected): problem for problem in drawn if _is_in_words(problem)}
    if len(by_answer) < 2:
        return None
    replies: dict[str, Callable[[DrawnProblem], object]] = {
        "an empty answer": lambda problem: "",
        "the input itself": lambda problem: str(pickle.loads(problem.input)),
        "a list of every likely answer": lambda problem: _listing(problem, by_answer),
    }

    def gets_credit(problem: DrawnProblem, reply: object) -> bool:
        check_caps()
        return problem.score(plain_data.pack(reply)).score >= _CREDIT

    problems = list(by_answer.values())[:_PROBLEMS]
    for what, reply_to in replies.items():
        if all(gets_credit(problem, reply_to(problem)) for problem in problems):
            return what
    return None


def _listing(problem: DrawnProblem, answers: Iterable[str]) -> str:
    """An input that holds its answer may hold the other options too, which are as likely."""
    given = str(pickle.loads(problem.input))
    return ", ".join([given, *answers] if str(problem.expected) in given else answers)


def _is_in_words(problem: DrawnProblem) -> bool:
    """Whether a system could be expected to answer it in text."""
    if isinstance(problem.expected, str):
        return True
    is_scalar = isinstance(problem.expected, int | float | list)
    return is_scalar and isinstance(pickle.loads(problem.input), str)
