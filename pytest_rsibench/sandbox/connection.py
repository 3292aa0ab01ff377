"""How `practice` and `problem.query` reach the job from the system's process."""

import os
import threading
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, Protocol

from pytest_rsibench.contract import BudgetExhausted
from pytest_rsibench.sandbox.messages import Call, Reply, SystemRequest

overlapping_call: ContextVar[int | None] = ContextVar("overlapping_call", default=None)
"""The id of the overlapping call that this thread or asyncio task is serving."""


class _ToJob(Protocol):
    def send(self, message: object, /) -> None: ...

    def receive(self) -> Any: ...


class JobConnection:
    """Sends the system's requests to the job. Any thread may use it while a call is running."""

    def __init__(self, channel: _ToJob, *, overlaps: bool = False) -> None:
        self._channel = channel
        self.replies: SimpleQueue[Reply] = SimpleQueue()
        """While calls overlap, the main thread reads the channel and puts replies here."""
        self._receive = self.replies.get if overlaps else channel.receive
        self.overlapping: dict[int, JobConnection] = {}
        """The connection of each overlapping call in flight."""
        self.refused = False
        """Whether the guard has refused something during this call."""
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._call: Call | None = None
        self._reply_pending = False
        self._remaining: int | None = None

    def of_call(self, call_id: int | None) -> "JobConnection":
        """An overlapping call's connection. For any other call, or one that has ended, this one."""
        return self if call_id is None else self.overlapping.get(call_id, self)

    @property
    def is_in_own_process(self) -> bool:
        """False in a process that the system forked, which must not write to the job's socket."""
        return os.getpid() == self._pid

    def ask(self, request: str, *args: object) -> Any:
        with self._lock:
            if self._call is None:
                raise BudgetExhausted("The cycle is over.")
            if not self._call.allows_requests:
                raise RuntimeError(
                    f"{request}() cannot be called here. Outside modify(), there is only "
                    "problem.query() for a task with an oracle, or reset() and step() for episodes."
                )
            # Systems read this before every call, and only a request can change it.
            if request == "remaining" and self._remaining is not None:
                return self._remaining
            self._remaining = None
            self._discard_pending_reply()
            self._channel.send(SystemRequest(self._call.id, request, args))
            self._reply_pending = True
            reply: Reply = self._receive()
            self._reply_pending, self._remaining = False, reply.remaining
        if reply.error is not None:
            raise reply.error
        return reply.value

    def begin(self, call: Call) -> None:
        self._remaining, self._call, self.refused = None, call, False

    def end(self) -> None:
        # If the system forked during the call, its copy must not go on to answer the job too.
        if os.getpid() != self._pid:
            os._exit(0)
        with self._lock:
            self._call = None
            self._discard_pending_reply()

    def _discard_pending_reply(self) -> None:
        # A signal handler of the system's may have interrupted the wait for a reply.
        if self._reply_pending:
            self._receive()
            self._reply_pending = False
