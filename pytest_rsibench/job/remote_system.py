"""One live copy of a system, as training and exams drive it from the job."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.idle_process import Use
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.state_transfer import StateTransfer, stop_if_disk_is_full
from pytest_rsibench.plan.history import Version
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.sandbox.system_host import SystemHost, VersionHost
from pytest_rsibench.sandbox.system_process import SystemProcess
from pytest_rsibench.store.entries import Fault, Phase, State
from pytest_rsibench.store.store import Store


class SandboxedSystem:
    """A process in which the factory has just been called. Release or close it when done.

    The process is new, unless `keep_for` names a phase. Then it may be the one that the last
    system of that phase released, with whatever its module has loaded.

    A factory that fails leaves nothing to measure, and raises Unmeasurable. But if it is
    `restarting` after a fault, the same cause may be at work again, so that is one more Faulted.
    An Outage is left to the caller, which tries again.
    """

    def __init__(
        self,
        job: Job,
        factory: Reference,
        limits: Limits,
        seed: int,
        store: Store,
        host: type[SystemHost] = SystemHost,
        workdir: Path | None = None,
        restarting: bool = False,
        keep_for: Phase | None = None,
    ) -> None:
        self._job, self._seed, self._store = job, seed, store
        self._version = factory.version
        host = VersionHost if factory.version else host
        self._use = Use(factory.as_imported, limits, keep_for) if keep_for else None
        self._first: tuple[State, dict[str, int]] | None = None
        idle = job.idle_process.take(self._use) if self._use else None
        if idle is not None:
            with suppress(Faulted):  # It may have died while idle, so a new process gets a try.
                self._make_system(idle)
                return
        try:
            with job.timer.starting_process(to_be_kept=keep_for is not None):
                self._make_system(job.sandbox(factory, limits, host, workdir))
        except Faulted as faulted:
            if restarting:
                raise
            which = f" for the version {factory.version.name}" if factory.version else ""
            raise broken(f"The factory {factory} failed{which}", faulted.fault) from None

    def first_snapshot(self) -> tuple[State, dict[str, int]]:
        """The state as the factory made it. Call this before anything that changes it."""
        if self._first is None:
            self._first = self.snapshot()
        return self._first

    def snapshot(self, stored: Collection[str] = ()) -> tuple[State, dict[str, int]]:
        """Store the state, and return it with its parts' lengths. `stored` is not sent again."""
        return self._transfer.snapshot(self._seed, stored)

    def restore(self, state: State) -> None:
        """Put the state's files in `workdir`, whatever is there now, and call `set_state`."""
        self._transfer.restore(state, self._seed, derive(self._seed, "restore"))

    def release(self, wait: bool = True) -> None:
        """Leave the process to the next system if it may be kept, and otherwise end it."""
        if self._use is None or not self._reset():
            self.sandbox.close(wait)
            return
        self.sandbox.take_usage()  # The next system should not be charged with it.
        self._job.idle_process.keep(self._use, self.sandbox)

    def close(self) -> None:
        self.sandbox.close()

    def _make_system(self, sandbox: SystemProcess) -> None:
        self.sandbox = sandbox
        self._transfer = StateTransfer(sandbox, self._store)
        try:
            call_factory(sandbox, self._seed, self._version)
            if self._use is not None:
                self.first_snapshot()
        except Faulted as faulted:
            sandbox.close()
            stop_if_disk_is_full(faulted.fault, "the factory")
            raise
        except (Outage, Unmeasurable):
            sandbox.close()
            raise

    def _reset(self) -> bool:
        """Undo what this system did to its module's cached objects. Say whether that worked."""
        if not self.sandbox.is_reusable or shutdown.stop_requested.is_set():
            return False
        try:
            self.restore(self.first_snapshot()[0])
            self.sandbox.call("discard")
        except (Faulted, Outage, Unmeasurable):
            return False
        return self.sandbox.is_reusable


def call_factory(sandbox: SystemProcess, seed: int, version: Version | None) -> None:
    if version is None:
        sandbox.call("factory", seed)
    else:
        sandbox.call("factory", seed, version)


def broken(what: str, fault: Fault) -> Unmeasurable:
    return Unmeasurable(f"{what}: {fault.message}\n{fault.detail}".rstrip())
