"""Counts the problems of each held-out task, in a job. `experiment.measured` sizes exams by it."""

from dataclasses import dataclass

from pytest_rsibench.job.main import Job
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.store.store import Store


@dataclass(frozen=True)
class HeldOutRowsProbe:
    source: SuiteSource

    def run(self, job: Job, store: Store) -> tuple[int | None, ...]:
        """None stands for a task that generates problems without end."""
        counts = (
            getattr(task, "distinct_problems", None) for task in job.suite(self.source).heldout
        )
        return tuple(int(count) if count else None for count in counts)
