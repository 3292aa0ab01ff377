"""One live copy of a system, as training and exams drive it from the job.

A state's pickles travel over the channel. Its files do not: the job copies them between `workdir`
and the store.
"""

import errno
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import StoreFailure, Unmeasurable, printable
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.job import shutdown
from pytest_rsibench.job.main import Job, Use
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.plan.versions import Version
from pytest_rsibench.sandbox.messages import SystemProcess
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.sandbox.system_host import SystemHost, VersionHost
from pytest_rsibench.store.entries import Fault, Phase, State
from pytest_rsibench.store.restoring import restore_files, stored_files, stored_value
from pytest_rsibench.store.saving import UnreadableFile, mentions_workdir, save_part
from pytest_rsibench.store.state import WithFiles
from pytest_rsibench.store.store import Store

_FULL_DISK = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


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
        idle = job.reuse(self._use) if self._use else None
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


class StateTransfer:
    """Serves one process. It assumes nothing about what is in `workdir` between two calls."""

    def __init__(self, sandbox: SystemProcess, store: Store) -> None:
        self._sandbox, self._store = sandbox, store
        self._sent: State | None = None
        self._known_workdir: Path | None = None
        self._with_stale_path: set[str] = set()

    def snapshot(self, seed: int, stored: Collection[str]) -> tuple[State, dict[str, int]]:
        parts, lengths = self._call("get_state", set(stored))
        return {name: self._save(name, part, seed) for name, part in parts.items()}, lengths

    def restore(self, state: State, seed: int, stream: int) -> None:
        files = stored_files(self._store, state, seed)
        if files:
            restore_files(files, self._workdir())
        # An exam restores one state for each task. Its pickles may be large, so they are sent once.
        values = None
        if state != self._sent:
            values = {part: stored_value(self._store, name) for part, name in state.items()}
        self._sent = state
        self._call("set_state", values, stream)

    def _save(self, name: str, part: str | bytes | WithFiles, seed: int) -> str:
        if isinstance(part, str):
            return part
        if name not in self._with_stale_path and mentions_workdir(part, self._workdir()):
            self._with_stale_path.add(name)
            notify("workdir-path", repr(name))
        if isinstance(part, bytes):
            return self._store.put(part)
        try:
            return save_part(self._store, part, self._workdir(), seed)
        except UnreadableFile as error:
            message = f"The part {name!r} cannot be stored: {error}. Leave that file out of it."
            raise Faulted(Fault("contract", printable(message))) from None

    def _workdir(self) -> Path:
        if self._known_workdir is None:
            self._known_workdir = self._sandbox.call("workdir")
        return self._known_workdir

    def _call(self, method: str, *args: object) -> Any:
        try:
            return self._sandbox.call(method, *args)
        except Faulted as faulted:
            stop_if_disk_is_full(faulted.fault, f"{method}()")
            raise


def stop_if_disk_is_full(fault: Fault, call: str) -> None:
    """A call of the system that fails for want of room stops the run, and is not charged to it.

    Libraries that save checkpoints have their own error classes, so the message decides.
    """
    if fault.kind == "crash" and any(words in fault.message for words in _FULL_DISK):
        raise StoreFailure(
            f"The disk filled up during {call} ({fault.message}). Make room, or set TMPDIR to a "
            "folder on a larger disk, then go on with --rsi-resume."
        ) from None
