"""Finds which texts can mean an outage on a suite: those that none of its expected answers has.

`experiment` submits it before the run of a command, and a job runs it. The result is the same for
every problem, so it tells the system's process nothing about any one answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_rsibench.common.outage_texts import matches
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.job.main import Job
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.problems.drawing import draw, first_seeds, suites_fault
from pytest_rsibench.store.store import Store

_SAMPLE = 100
"""How many problems are drawn from a task that is no table. Drawing one may take long."""


@dataclass(frozen=True)
class OutageTextProbe:
    source: SuiteSource
    patterns: tuple[str, ...]

    def run(self, job: Job, store: Store) -> list[str]:
        patterns = list(self.patterns)
        for expected in _expected_answers(job.suite(self.source)):
            with suites_fault("str() of an expected answer"):
                text = str(expected)
            patterns = [pattern for pattern in patterns if not matches(pattern, text)]
        return patterns


def _expected_answers(suite: Suite) -> Iterator[object]:
    for split in SPLITS:
        for task in getattr(suite, split):
            rows = getattr(task, "distinct_problems", None)
            if suite._data and rows:
                # `draw` would also read each row's folder.
                yield from (task.generate(row)[1] for row in range(rows))
            else:
                yield from (draw(task, seed).expected for seed in first_seeds(task, _SAMPLE))
