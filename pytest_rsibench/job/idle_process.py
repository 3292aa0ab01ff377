"""Holds a `keep_loaded` system's process between two uses, in a job."""

from typing import NamedTuple

from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.sandbox.system_process import SystemProcess
from pytest_rsibench.store.entries import Phase


class Use(NamedTuple):
    """What a process was started for. It is only ever used for the same again."""

    factory: Reference
    limits: Limits
    phase: Phase
    """Training must not reach an exam except through the state, nor an exam's problems training."""


class IdleProcess:
    """There is at most one, since two models may not fit on a GPU."""

    def __init__(self) -> None:
        self._held: tuple[Use, SystemProcess] | None = None

    def keep(self, use: Use, sandbox: SystemProcess) -> None:
        self.end()
        self._held = use, sandbox

    def take(self, use: Use) -> SystemProcess | None:
        """The process, if one is held for this use."""
        if self._held is None or self._held[0] != use:
            return None
        _, sandbox = self._held
        self._held = None
        return sandbox

    def end(self) -> None:
        if self._held is not None:
            _, sandbox = self._held
            self._held = None
            sandbox.close()
