"""What a job and a system's process say to each other.

The job sends one Setup, then any number of Calls, then None. The system's process answers each Call
with a CallResult. While a call runs, it may send SystemRequests, each of which gets a Reply, and
Violations.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.sandbox.call_costs import CallCosts
from pytest_rsibench.store.entries import Fault


class Setup(Struct):
    context: ImportContext
    limits: Limits
    factory: Reference
    host_type: type[Any]
    """The class that wraps the system, and whose methods the calls name."""
    workdir: Path
    scratch: Path


class Call(Struct):
    id: int
    method: str
    args: tuple[object, ...]
    allows_requests: bool
    overlaps: bool = False
    """Whether the call starts at once, in a thread.

    Until it ends, all other calls must overlap too.
    """


class CallResult(Struct):
    id: int
    value: object
    fault: Fault | Outage | None
    cpu: float
    peak_memory: int
    needs_new_process: bool = False
    """Whether the call failed on a file that only a process started after now can read."""


class SystemRequest(Struct):
    """A use of `practice` or `problem.query`, made during the call `id`."""

    id: int
    name: str
    args: tuple[object, ...]


class Reply(Struct):
    value: object
    error: Exception | None = None
    """The error to raise in the system's process, if the request failed."""
    id: int | None = None
    """The call that asked, if calls overlap."""
    remaining: int | None = None
    """In training, the units that are left after this request."""


class Spent(Struct):
    """A declared cost. It may be sent at any time, and gets no reply."""

    tokens: int | None
    usd: float | None
    id: int | None = None
    """The overlapping call that declared it, if that is known."""


class Violation(Struct):
    message: str
    id: int | None = None
    """The call that made it, if calls overlap and that is known."""
    writable: str = ""
    """For a refused write: the place that would have to be allowed."""

    def as_fault(self) -> Fault:
        return Fault("violation", printable(self.message), writable=printable(self.writable))


RequestHandler = Callable[[SystemRequest], Reply]


class SystemProcess(Protocol):
    """What a job needs of the place where a system runs, such as a `Sandbox`."""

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

    @property
    def costs(self) -> CallCosts: ...

    def take_usage(self) -> tuple[float, list[Fault]]: ...

    def take_output(self) -> str: ...

    def close(self, wait: bool = True) -> None: ...
