"""What a job needs of the place where a system runs: a process of its own, or the job's."""

from collections.abc import Callable
from typing import Any, Protocol

from pytest_rsibench.sandbox.messages import Reply, SystemRequest
from pytest_rsibench.store.entries import Fault

RequestHandler = Callable[[SystemRequest], Reply]


class SystemProcess(Protocol):
    @property
    def alive(self) -> bool: ...

    @property
    def is_reusable(self) -> bool: ...

    def call(
        self,
        method: str,
        *args: object,
        handler: RequestHandler | None = None,
        timeout_factor: float = 1,
        label: str = "",
    ) -> Any: ...

    def take_usage(self) -> tuple[float, list[Fault]]: ...

    def take_output(self) -> str: ...

    def close(self, wait: bool = True) -> None: ...
