"""A job's main loop. A job holds the suite, and does one piece of work at a time for an executor.

It is a process apart from pytest's, so that not even a crash of the suite can end a run unseen.
"""

import sys
import tempfile
import threading
import traceback
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar, cast

from pytest_rsibench.contract import Suite, spending
from pytest_rsibench.contract.confinement import confine
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import LastingOutage, Unmeasurable, starting_threads
from pytest_rsibench.contract.notices import send_notices_to
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.costs import Costs
from pytest_rsibench.job.idle_process import IdleProcess
from pytest_rsibench.job.scratch import make_scratch
from pytest_rsibench.job.timer import WorkTimer
from pytest_rsibench.plan.limits import Caps, ImportContext, Limits
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import reseed
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.problems.curriculum import Curriculum
from pytest_rsibench.problems.overlap import SuiteInputs
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.forkserver_client import ForkServerClient
from pytest_rsibench.sandbox.sandbox import Sandbox
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.sandbox.system_process import SystemProcess
from pytest_rsibench.store.entries import Phase
from pytest_rsibench.store.notices import log_notice
from pytest_rsibench.store.store import Store

Result_co = TypeVar("Result_co", covariant=True)

JOB_NUMBER = "PYTEST_RSIBENCH_JOB"
"""The environment variable that holds a job's number on its machine, from 0."""


class Work(Protocol[Result_co]):
    """Something picklable for a job to do."""

    def run(self, job: "Job", store: Store) -> Result_co: ...


class LoggedWork(ABC):
    """Work whose whole result is a log in the store."""

    phase: ClassVar[Phase] = "training"
    """The phase under which the system's costs are counted during this work."""

    @abstractmethod
    def run(self, job: "Job", store: Store) -> None: ...

    @abstractmethod
    def log(self, store: Store) -> Path: ...

    @abstractmethod
    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads. If its log is not one, it starts afresh."""

    def next_step(self, store: Store) -> str | None:
        """The first of its steps that the log lacks, if it has steps that can fail apart."""
        return None


class Job:
    """The suites and processes that one piece of work leaves loaded for the next."""

    def __init__(self, context: ImportContext, costs: Costs) -> None:
        self.context, self.costs = context, costs
        self.timer = WorkTimer()
        self.idle_process = IdleProcess()
        self._suites: dict[SuiteSource, SuiteInputs] = {}
        self._forkservers: dict[Reference, ForkServerClient] = {}

    def suite(self, source: SuiteSource) -> Suite:
        return self._loaded(source).suite

    def curriculum(self, plan: Plan, seed: int) -> Curriculum:
        confine(plan.limits.confinement(self.context.root))  # The scorer may be a command.
        return Curriculum(self._loaded(plan.suite), plan.sizes, plan.problem_seed(seed))

    def files(self, factory: Reference) -> list[Path]:
        """Where the factory is written. Raises InputError if it cannot be imported."""
        files: list[Path] = self._forkserver(factory).files
        return files

    def sandbox(
        self, factory: Reference, limits: Limits, host: type[SystemHost], workdir: Path | None
    ) -> SystemProcess:
        return Sandbox(self._forkserver(factory), limits, host, workdir, self.costs.of_system)

    def _loaded(self, source: SuiteSource) -> SuiteInputs:
        if source not in self._suites:
            reseed(0)
            self._suites[source] = SuiteInputs(source.load(self.context.root))
        return self._suites[source]

    def _forkserver(self, factory: Reference) -> ForkServerClient:
        self.idle_process.end()  # Whatever is started next may need its memory.
        factory = factory.as_imported
        if factory not in self._forkservers or not self._forkservers[factory].alive:
            self._forkservers[factory] = self._start_forkserver(factory)
        return self._forkservers[factory]

    def _start_forkserver(self, factory: Reference) -> ForkServerClient:
        if factory.version is None or factory.version.tree is None:
            return ForkServerClient(self.context, factory)
        # Each version from git is imported by itself, and a history may have hundreds.
        for other in [other for other in self._forkservers if other.version]:
            self._forkservers.pop(other).close()
        try:
            return ForkServerClient(self.context.inside(factory.version.tree), factory)
        except InputError as error:
            raise Unmeasurable(
                f"The version {factory.version.name} cannot be used. {error}"
            ) from None


class _Executor:
    """The job's end of its channel. Threads take turns, so that each gets its own reply."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._turn = channel, threading.Lock()

    def exchange(self, message: object) -> Any:
        with self._turn:
            self._channel.send(message)
            return self._channel.receive()

    def ask(self, caps: Caps) -> str | None:
        try:
            return cast(str | None, self.exchange(caps))
        except (EOFError, ConnectionError):
            raise Unmeasurable("The run has ended.") from None


def main() -> None:
    channel = Channel.inherited()
    process_tree.adopt_orphans()
    scratch = tempfile.tempdir = make_scratch()
    shutdown.watch_parent(channel, scratch)
    try:
        context = channel.receive()
        sys.path[:] = context.import_path
        executor = _Executor(channel)
        job = Job(context, Costs(executor.ask))
        spending.send_costs_to(job.costs.of_suite)
        work, store = channel.receive()
        while True:
            work, store = executor.exchange(_outcome(work, job, store))
    except (EOFError, ConnectionError):
        shutdown.leave(scratch)


def carry_out(work: Work[Result_co], job: Job, store: Store) -> Result_co:
    if isinstance(work, LoggedWork):
        job.costs.charge_to(store, work.log(store), work.phase)
        job.timer.begin(store)
    else:
        job.costs.charge_to(store, None)
        job.timer.begin(None)
    send_notices_to(partial(log_notice, store))
    try:
        with starting_threads():
            return work.run(job, store)
    except Outage as outage:  # From work that does not try again.
        message = f"A service is unavailable: {outage.message}\n{outage.detail}"
        raise LastingOutage(message) from None


def _outcome(work: Work[object], job: Job, store: Store) -> tuple[object, Exception | None]:
    try:
        return carry_out(work, job, store), None
    except (InputError, Unmeasurable) as error:
        return None, error
    except Exception:
        return None, Unmeasurable(f"The job failed.\n{traceback.format_exc()}")
