"""One live copy of a system, as training and exams drive it from the job."""

from collections.abc import Collection
from pathlib import Path

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job.main import Job
from pytest_rsibench.job.state_transfer import StateTransfer
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Fault, State
from pytest_rsibench.store.store import Store


class SandboxedSystem:
    """A fresh process in which the factory has been called. Close it when done.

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
    ) -> None:
        self.sandbox = job.sandbox(factory, limits, host, workdir)
        self._seed = seed
        self._transfer = StateTransfer(self.sandbox, store)
        try:
            self.sandbox.call("factory", seed)
        except Outage:
            self.close()
            raise
        except Faulted as faulted:
            self.close()
            if restarting:
                raise
            raise broken(f"The factory {factory} failed", faulted.fault) from None

    def snapshot(self, stored: Collection[str] = ()) -> tuple[State, dict[str, int]]:
        """Store the state, and return it with its parts' lengths. `stored` is not sent again."""
        return self._transfer.snapshot(self._seed, stored)

    def restore(self, state: State) -> None:
        """Put the state's files in `workdir`, whatever is there now, and call `set_state`."""
        self._transfer.restore(state, self._seed, derive(self._seed, "restore"))

    def close(self) -> None:
        self.sandbox.close()


def broken(what: str, fault: Fault) -> Unmeasurable:
    return Unmeasurable(f"{what}: {fault.message}\n{fault.detail}".rstrip())
