"""Detects which protocol a system is written for. `experiment` has a job do it before a run."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.probes import SystemFacts, SystemProbe
from pytest_rsibench.self_reported.interface import EitherHost, ReportedHost, unguarded
from pytest_rsibench.store.store import Store


@dataclass(frozen=True)
class Detection:
    probe: SystemProbe
    protocol: str | None
    """The protocol that --rsi-protocol names, or None to detect it."""

    def run(self, job: Job, store: Store) -> SystemFacts:
        if self.protocol == "measured":
            return self.probe.run(job, store)
        in_project = replace(
            self.probe, host=ReportedHost, limits=unguarded(self.probe.limits), in_project=True
        )
        if self.protocol == "reported":
            return in_project.run(job, store)
        facts = replace(self.probe, host=EitherHost).run(job, store)
        # A four-function factory may need files of the directory that pytest started in.
        if facts.failure and "FileNotFoundError" in facts.failure:
            with suppress(InputError):
                retried = in_project.run(job, store)
                return facts if retried.failure else retried
        return facts
