"""The job's handle on a system's process: calls with a deadline, and every way they can end."""

import itertools
import math
import os
import pickle
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import BrokenSuite, printable
from pytest_rsibench.common.notices import Notice, notify
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.common.processes import kill_group
from pytest_rsibench.contract.spending import Receiver
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.call_costs import CallCosts
from pytest_rsibench.sandbox.forkserver_client import ForkServerClient
from pytest_rsibench.sandbox.messages import (
    Call,
    CallResult,
    Reply,
    RequestHandler,
    Setup,
    Spent,
    SystemRequest,
    Violation,
)
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Cost, Fault

_TICK = 0.1
"""Seconds between looks at whether a busy process is alive, and within its memory."""
_LAST_WAIT = 1.0
"""The most seconds to go on reading from a process that is ending."""
MOST_VIOLATIONS = 5


class Faulted(Exception):
    """A call to the system did not return."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class Sandbox:
    """A fresh process, in which a `host_type` wraps the system. Close it when done."""

    def __init__(
        self,
        forkserver: ForkServerClient,
        limits: Limits,
        host_type: type[SystemHost],
        workdir: Path | None = None,
        on_spend: Receiver = lambda tokens, usd: None,
    ) -> None:
        self.on_spend = on_spend
        self.costs = CallCosts()
        self._forkserver, self._limits = forkserver, limits
        self._ids = itertools.count()
        self._has_misbehaved = False
        self._is_in_call = False
        self._cpu = 0.0
        self._violations: dict[str, Fault] = {}
        forkserver.output.take()
        self._pid, self._channel = forkserver.start_child(host_type.modules)
        temporary = Path(tempfile.mkdtemp())  # It may be behind a link that keeps its path short.
        self._scratch = temporary.resolve()
        if workdir is None:
            workdir = self._scratch / "workdir"
            workdir.mkdir()
        limits = replace(limits, writable=(*limits.writable, self._scratch), scratch=self._scratch)
        self._send(
            Setup(forkserver.context, limits, forkserver.factory, host_type, workdir, temporary)
        )
        self._importing = not forkserver.forks

    @property
    def alive(self) -> bool:
        return self._pid is not None

    @property
    def is_reusable(self) -> bool:
        """Whether it is idle, and has had no crash, timeout or violation."""
        return self.alive and not self._is_in_call and not self._has_misbehaved

    def call(
        self,
        method: str,
        *args: object,
        handler: RequestHandler | None = None,
        timeout_factor: float = 1,
        label: str = "",
    ) -> Any:
        """Call the host's method, and return its result. Raises Faulted, or Outage.

        `handler` answers the requests that the system makes during the call. `label` is the
        call's name in a message, if that is not `method`.
        """
        if self._importing:
            # A child that was not forked imports the system first, which no timeout limits.
            self._importing = False
            self.call("ready", timeout_factor=math.inf)
        call = Call(self.next_call_id(), method, args, handler is not None)
        timeout = (self._limits.timeout or math.inf) * timeout_factor
        self._is_in_call = True
        self._send(call)
        return self._wait(call.id, label or method, timeout, handler)

    def _wait(
        self, call_id: int, label: str, timeout: float, handler: RequestHandler | None
    ) -> Any:
        now = time.monotonic()
        deadline, next_look = now + timeout, now + _TICK
        while True:
            message = self._receive(min(_TICK, max(deadline - now, 0)))
            now = time.monotonic()
            match message:
                case SystemRequest() if handler:
                    self.reply(handler(message))
                    deadline += time.monotonic() - now  # The suite's time is not the system's.
                case CallResult() if message.id == call_id:
                    return self._take(message)
                case Violation(text) if len(self._violations) < MOST_VIOLATIONS:
                    self._violations[text] = message.as_fault()
            if now > min(deadline, next_look):
                if self._gone():
                    raise self._died()
                if now > deadline:
                    raise self._hung(f"{label}() took over {timeout:g} s (--rsi-timeout)")
                if self._limits.memory and self._pid:
                    self._check_memory(process_tree.resident_bytes(self._pid), busy=True)
                next_look = time.monotonic() + _TICK

    def next_call_id(self) -> int:
        return next(self._ids)

    def post_overlapping(self, call_id: int, method: str, *args: object, requests: bool) -> None:
        """Have a call start at once. Only `listen` reads the messages that follow."""
        self._send(Call(call_id, method, args, requests, overlaps=True))

    def listen(self) -> object:
        """The next message, or None after a moment. Raises Faulted if the process has ended."""
        message = self._receive(_TICK)
        if isinstance(message, CallResult):
            self._check_memory(message.peak_memory)
        elif message is None and self._gone():
            raise self._died()
        elif message is None and self._limits.memory and self._pid:
            self._check_memory(process_tree.resident_bytes(self._pid))
        return message

    def kill(self) -> None:
        self._end()

    def take_usage(self) -> tuple[float, list[Fault]]:
        """The CPU seconds and the violations since the last time that they were taken."""
        usage = self._cpu, list(self._violations.values())
        self._cpu, self._violations = 0.0, {}
        return usage

    def take_output(self) -> str:
        """The end of what the process printed since the last time that it was taken."""
        return self._forkserver.output.take()

    def close(self, wait: bool = True) -> None:
        """Let the process flush its files, and end it. Without `wait`, it may linger a moment."""
        if self.alive:
            self._send(None)
            self._take_costs_until_goodbye()
        self._end(wait)

    def reply(self, reply: Reply) -> None:
        try:
            self._send(reply)
        except (TypeError, pickle.PicklingError) as error:
            raise BrokenSuite(
                f"what it returned cannot be sent to the system ({error}). "
                "Observations, `info` and an oracle's answers must be picklable."
            ) from None

    def _send(self, message: object) -> None:
        # If the process has died, the next wait will say how.
        with suppress(OSError):
            self._channel.send(message)

    def _receive(self, timeout: float) -> Any:
        try:
            message = self._channel.receive(timeout)
        except TimeoutError:
            return None
        except EOFError:
            raise self._died() from None
        match message:
            case Spent():
                self._take_cost(message)
            case Notice(kind, example):
                notify(kind, example)
            case Violation():
                self._has_misbehaved = True
            case CallResult(fault=Fault(kind=kind)) if kind != "answer":
                self._has_misbehaved = True
        return message

    def _take(self, result: CallResult) -> object:
        self._is_in_call = False
        self._cpu += result.cpu
        self._check_memory(result.peak_memory)
        if result.needs_new_process:
            self.close()
        fault = result.fault
        if isinstance(fault, Outage):
            raise fault
        if fault:
            raise self._faulted(fault.kind, fault.message, fault.detail)
        return result.value

    def _take_cost(self, spent: Spent) -> None:
        self.on_spend(spent.tokens, spent.usd)
        self.costs.add(Cost(spent.tokens, spent.usd), spent.id)

    def _take_costs_until_goodbye(self) -> None:
        """Take the costs that an ending process sends, up to its first message of another kind.

        It may be in a call that nobody wants any more, so the wait is short.
        """
        deadline = time.monotonic() + _LAST_WAIT
        with suppress(EOFError, TimeoutError):
            while True:
                seconds_left = deadline - time.monotonic()
                if seconds_left <= 0:
                    return
                message = self._channel.receive(seconds_left)
                if not isinstance(message, Spent):
                    return
                self._take_cost(message)

    def _take_unread_costs(self) -> None:
        """Take every cost that has already arrived, and discard the other messages."""
        with suppress(EOFError, TimeoutError):
            while True:
                message = self._channel.receive(0)
                if isinstance(message, Spent):
                    self._take_cost(message)

    def _gone(self) -> bool:
        """Whether it has died with no message unread. Its children may hold the socket open."""
        dead = not self._pid or self._forkserver.poll_child() is not None
        return dead and not self._channel.readable

    def _check_memory(self, used: int, busy: bool = False) -> None:
        if (limit := self._limits.memory) and used > limit:
            if busy:
                self._print_stacks()
            self._end()
            raise self._faulted("memory", f"used more than {limit / 2**20:,.0f} MiB (--rsi-memory)")

    def _print_stacks(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGUSR1)  # It prints where every thread is.
            time.sleep(_TICK / 2)

    def _hung(self, message: str) -> Faulted:
        self._print_stacks()
        self._end()
        return self._faulted("timeout", message)

    def _died(self) -> Faulted:
        # The socket closes a moment before the status is there to be read.
        for _ in range(20):
            if not self._pid or self._forkserver.poll_child() is not None:
                break
            time.sleep(_TICK / 20)
        return self._faulted("crash", f"the process {process_tree.cause_of_death(self._end())}")

    def _faulted(self, kind: str, message: str, traceback: str = "") -> Faulted:
        output = self.take_output()
        detail = f"{traceback}\n--- output ---\n{output}" if output else traceback
        return Faulted(Fault(kind, printable(message), detail.strip()))

    def _end(self, wait: bool = True) -> int | None:
        status = None
        if self._pid is not None:
            status = self._forkserver.end_child(wait)
            if not self._forkserver.alive:
                kill_group(self._pid)
            self._pid = None
            self._take_unread_costs()
        self._channel.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        return status
