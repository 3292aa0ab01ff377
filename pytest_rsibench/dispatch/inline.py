"""The executor of `--rsi-debug`: it does all work in the calling thread."""

import os
from functools import partial
from pathlib import Path
from typing import TypeVar

from pytest_rsibench.common.notices import send_notices_to
from pytest_rsibench.common.outages import always_retry_on
from pytest_rsibench.contract import spending
from pytest_rsibench.dispatch.local import CapChecker
from pytest_rsibench.job.main import JOB_NUMBER, CostAccount, Job, Work, carry_out
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.sandbox.inline import InlineSandbox
from pytest_rsibench.sandbox.messages import SystemProcess
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.store import Store

Result = TypeVar("Result")


class InlineJobs:
    width = 0
    """No work goes on beside the caller's own."""

    def __init__(self, context: ImportContext) -> None:
        os.environ[JOB_NUMBER] = "0"
        self._job, self._caps = _InlineJob(context, CostAccount()), CapChecker()

    def run(self, work: Work[Result], store: Store) -> Result:
        self._job.costs = CostAccount(partial(self._caps.refusal, store))
        try:
            with spending.costs_sent_to(self._job.costs.of_suite):
                return carry_out(work, self._job, store)
        finally:
            send_notices_to(None)

    def close(self) -> None:
        self._job.idle_process.end()
        always_retry_on(())


class _InlineJob(Job):
    def files(self, factory: Reference) -> list[Path]:
        return factory.files(self.context.root)

    def sandbox(
        self, factory: Reference, limits: Limits, host: type[SystemHost], workdir: Path | None
    ) -> SystemProcess:
        self.idle_process.end()
        always_retry_on(limits.retry_on)
        return InlineSandbox(self.context, factory, limits, host, workdir, self._on_spend)

    def _on_spend(self, tokens: int | None, usd: float | None) -> None:
        # Each piece of work has its own `costs`, and a system that is kept loaded serves several.
        self.costs.of_system()(tokens, usd)
