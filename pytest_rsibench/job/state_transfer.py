"""Moves a state between a system's process and the store. `SandboxedSystem` calls it in a job.

Pickles travel over the channel. Files do not: the job copies them between `workdir` and the store.
"""

import errno
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pytest_rsibench.contract.failures import StoreFailure, printable
from pytest_rsibench.contract.notices import notify
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.sandbox.system_process import SystemProcess
from pytest_rsibench.store.entries import Fault, State
from pytest_rsibench.store.restoring import restore_files, stored_files, stored_value
from pytest_rsibench.store.saving import UnreadableFile, mentions_workdir, save_part
from pytest_rsibench.store.state import WithFiles
from pytest_rsibench.store.store import Store

_FULL_DISK = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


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
