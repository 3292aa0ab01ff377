"""Calls a system in this very process, for `--rsi-debug`. It guards and limits nothing."""

import pickle
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract import spending
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import generators_restored
from pytest_rsibench.sandbox.call_costs import CallCosts
from pytest_rsibench.sandbox.connection import JobConnection
from pytest_rsibench.sandbox.messages import Call, Reply, RequestHandler, Setup, SystemRequest
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Cost, Fault


class InlineSandbox:
    """Stands in for a `Sandbox`. The system's errors are raised as they are, for a debugger."""

    alive = True

    def __init__(
        self,
        context: ImportContext,
        factory: Reference,
        limits: Limits,
        host_type: type[SystemHost],
        workdir: Path | None,
        on_spend: spending.Receiver,
    ) -> None:
        self._scratch = scratch = Path(tempfile.mkdtemp()).resolve()
        if workdir is None:
            workdir = scratch / "workdir"
            workdir.mkdir()
        self._setup = Setup(context, limits, factory, host_type, workdir, scratch)
        self._on_spend = on_spend
        self.costs = CallCosts()
        self._channel = _DirectChannel(context.root)
        self._connection = JobConnection(self._channel)
        self._host = host_type(self._setup, self._connection)
        self.is_reusable = True

    def call(
        self, method: str, *args: object, handler: RequestHandler | None = None, **_: object
    ) -> Any:
        self._channel.handler = handler
        self._connection.begin(Call(0, method, args, handler is not None))
        try:
            with chdir(self._setup.workdir), spending.costs_sent_to(self._take_cost) as earlier:
                self._channel.on_spend = earlier
                return getattr(self._host, method)(*args)
        except Exception as error:
            if outage := outage_behind(error, self._setup.limits.retry_on):
                raise outage from None
            self.is_reusable = False  # The debugger should find the system as it failed.
            raise
        finally:
            self._connection.end()

    def take_usage(self) -> tuple[float, list[Fault]]:
        return 0.0, []

    def take_output(self) -> str:
        return ""

    def close(self, wait: bool = True) -> None:
        self._host.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _take_cost(self, tokens: int | None, usd: float | None) -> None:
        self._on_spend(tokens, usd)
        self.costs.add(Cost(tokens, usd))


class _DirectChannel:
    """Answers each of the system's requests at once, in the conditions that a job would have."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.handler: RequestHandler | None = None
        self.on_spend: spending.Receiver | None = None

    def send(self, request: object, /) -> None:
        assert self.handler is not None
        assert isinstance(request, SystemRequest)
        with chdir(self._root), generators_restored(), spending.costs_sent_to(self.on_spend):
            # A copy, so that the system cannot alter an expected answer.
            self._reply = pickle.dumps(self.handler(request), 5)

    def receive(self) -> Reply:
        reply: Reply = pickle.loads(self._reply)
        return reply
