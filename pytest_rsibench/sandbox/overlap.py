"""Overlapping calls to one system's process. Each is made from a thread of the job's.

An error that a call raises is that call's own. A hang, a death or too much memory may be any
call's doing: one that blocks the event loop makes all the others late too. So no call is blamed
here. Those in flight end as `Undecided`, and the caller repeats each of them alone.
"""

import math
import threading
import time
from dataclasses import dataclass, field
from queue import SimpleQueue

from msgspec.structs import replace

from pytest_rsibench.sandbox.messages import CallResult, RequestHandler, SystemRequest, Violation
from pytest_rsibench.sandbox.sandbox import MOST_VIOLATIONS, Faulted, Sandbox
from pytest_rsibench.store.entries import Fault


class Undecided(Exception):
    """The call gave no result, and another call may be the cause."""

    def __init__(self, overlap: "Overlap", fault: Fault | None) -> None:
        super().__init__()
        self.overlap, self.fault = overlap, fault
        """What ended the call. None if the process was ended for no fault of the system's."""


class NotSent(Exception):
    """The process was already lost, so the call was not made."""


@dataclass
class _InFlight:
    deadline: float
    violations: list[Fault]
    inbox: SimpleQueue[SystemRequest | CallResult | None] = field(default_factory=SimpleQueue)


class Overlap:
    """Takes over a sandbox until `close`. It ends the process if any call is left unfinished."""

    def __init__(self, sandbox: Sandbox, timeout: float | None) -> None:
        self.costs = sandbox.costs
        self._sandbox, self._timeout = sandbox, timeout or math.inf
        self._calls: dict[int, _InFlight] = {}
        self._lock = threading.Lock()
        self._closing = False
        self._death: Fault | None = None
        self._has_unfinished_call = False
        self.usable = True
        """False once a call is late or the process has gone. Those in flight may still finish."""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def call(
        self, method: str, *args: object, handler: RequestHandler | None, violations: list[Fault]
    ) -> CallResult:
        """Make a call, and add its violations to the list. Raises NotSent, or Undecided."""
        with self._lock:
            if not self.usable:
                raise NotSent
            call_id = self._sandbox.next_call_id()
            call = _InFlight(time.monotonic() + self._timeout, violations)
            self._calls[call_id] = call
        message = None
        try:
            self._sandbox.post_overlapping(call_id, method, *args, requests=handler is not None)
            while isinstance(message := call.inbox.get(), SystemRequest) and handler:
                # The suite's time is not the system's.
                left, call.deadline = call.deadline - time.monotonic(), math.inf
                self._sandbox.reply(replace(handler(message), id=call_id))
                call.deadline = time.monotonic() + left
        finally:
            with self._lock:
                del self._calls[call_id]
                self._has_unfinished_call |= not isinstance(message, CallResult)
        if isinstance(message, CallResult) and not _out_of_memory(message):
            return message
        if isinstance(message, CallResult):
            raise Undecided(self, None)
        if call.deadline < time.monotonic() and self._death is None:
            late = f"{method}() took over {self._timeout:g} s (--rsi-timeout)"
            raise Undecided(self, Fault("timeout", late))
        raise Undecided(self, self._death)

    def close(self) -> None:
        """Call this once no call is in flight."""
        self._closing = True
        if self.usable:  # Any message wakes the reader.
            self._sandbox.post_overlapping(self._sandbox.next_call_id(), "ready", requests=False)
        self._reader.join()

    def _read(self) -> None:
        try:
            while not self._closing and not self._only_late_calls_are_left():
                self._pass_on(self._sandbox.listen())
        except Faulted as faulted:
            self._death = faulted.fault
        finally:
            with self._lock:
                is_sound = self.usable and self._closing and not self._has_unfinished_call
                self.usable = False
                for call in self._calls.values():
                    call.inbox.put(None)
            if not is_sound:
                self._sandbox.kill()

    def _only_late_calls_are_left(self) -> bool:
        with self._lock:
            late = [call.deadline < time.monotonic() for call in self._calls.values()]
            self.usable = self.usable and not any(late)
        return bool(late) and all(late)

    def _pass_on(self, message: object) -> None:
        with self._lock:
            match message:
                case SystemRequest() | CallResult() if call := self._calls.get(message.id):
                    call.inbox.put(message if time.monotonic() <= call.deadline else None)
                case Violation() if self._calls:
                    # One from a thread of the system's own names no call, and goes to the oldest.
                    owner = message.id if message.id in self._calls else min(self._calls)
                    known = self._calls[owner].violations
                    fault = message.as_fault()
                    if fault not in known and len(known) < MOST_VIOLATIONS:
                        known.append(fault)


def _out_of_memory(result: CallResult) -> bool:
    return isinstance(result.fault, Fault) and result.fault.kind == "memory"
