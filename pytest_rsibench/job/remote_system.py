"""One live copy of a system, as the job drives it."""

from collections.abc import Callable, Collection
from pathlib import Path

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.job.main import Job
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.sandbox.messages import Call
from pytest_rsibench.sandbox.sandbox import Faulted, Sandbox
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Fault, State
from pytest_rsibench.store.store import Store


class SandboxedSystem(Sandbox):
    """A fresh process in which the factory has been called.

    A factory that fails leaves nothing to measure, unless it is `restarting` after a fault: then
    whatever caused that may be the cause again, and it is one more fault. The job does
    `meanwhile` while the factory works.
    """

    def __init__(
        self,
        job: Job,
        factory: str,
        limits: Limits,
        seed: int,
        store: Store,
        host: type[SystemHost] = SystemHost,
        workdir: Path | None = None,
        restarting: bool = False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(job.forkserver(factory), limits, host, workdir)
        self._seed, self._store = seed, store
        try:
            self.post([Call("factory", (seed,))])
            meanwhile()
            self.wait("factory")
        except Faulted as faulted:
            self.close()
            if restarting:
                raise
            raise broken(f"The factory {factory} failed", faulted.fault) from None

    def snapshot(self, stored: Collection[str]) -> tuple[State, dict[str, int]]:
        """Store the state, and return it with its parts' lengths. `stored` is not sent again."""
        parts, lengths = self.call("get_state", set(stored))
        state = {p: self._store.put(x) if isinstance(x, bytes) else x for p, x in parts.items()}
        return state, lengths

    def restore(self, state: State) -> None:
        self.post([self.restoring(state)])
        self.wait("set_state")

    def restoring(self, state: State | None) -> Call:
        """The call that sets the system's state; with None, to the one that was set last."""
        parts = None if state is None else self._store.parts(state)
        return Call("set_state", (parts, derive(self._seed, "restore")))


def broken(what: str, fault: Fault) -> Unmeasurable:
    return Unmeasurable(f"{what}: {fault.message}\n{fault.detail}".rstrip())
