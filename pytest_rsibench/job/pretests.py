"""Scores each problem untouched and with its solution, before the first solve. It runs in a job.

`experiment.measured` submits it for a new run. It makes no call to the system.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_rsibench.common.confinement import confine
from pytest_rsibench.common.failures import LastingOutage, headline
from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.pretest import Pretest
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.job.shutdown import stop_if_requested
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.store.store import Store


def tasks_to_pretest(suite: Suite) -> list[Any]:
    tasks = [task for split in SPLITS for task in getattr(suite, split)]
    return [task for task in tasks if getattr(task, "_needs_pretests", False)]


@dataclass(frozen=True)
class RunPretests:
    source: SuiteSource
    limits: Limits
    at_once: int
    """How many problems are tried at the same time."""

    def run(self, job: Job, store: Store) -> tuple[Pretest, ...]:
        confine(self.limits.confinement(job.context.root))
        threads = ThreadPoolExecutor(self.at_once)
        try:
            calls = [
                threads.submit(task._pretest, index, partial(self._score, index))
                for task in tasks_to_pretest(job.suite(self.source))
                for index in range(task.distinct_problems)
            ]
            return tuple(call.result() for call in calls)
        except LastingOutage as outage:
            raise InputError(f"The scorer could not be tried before the run. {outage}") from None
        finally:
            threads.shutdown(cancel_futures=True)

    def _score(self, index: int, task: Task, answer: object) -> object:
        """What the task's scorer returns for this answer, among the problem's untouched files."""
        stop_if_requested()
        call = partial(draw(task, index).evaluated, answer, self.limits.retry_on)
        result = Retrier(self.limits).call("the scorer", call)
        if isinstance(result, InputError):
            raise result
        if isinstance(result, BaseException):
            raise InputError(f"The scorer of task {task.name!r} failed: {headline(result)}")
        return result
