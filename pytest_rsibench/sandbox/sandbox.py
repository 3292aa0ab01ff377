"""The job's handle on a system's process: calls with a deadline, and every way they can end."""

import itertools
import math
import os
import pickle
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rsibench.contract.failures import BrokenSuite, printable
from pytest_rsibench.contract.notices import Notice, notify
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.contract.spending import Receiver
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.costs import read_last_costs
from pytest_rsibench.sandbox.forkserver_client import ForkServerClient
from pytest_rsibench.sandbox.messages import Call, Reply, Request, Result, Setup, Spent, Violation
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Fault

_TICK = 0.1
"""Seconds between looks at whether a busy process is alive, and within its memory."""
MOST_VIOLATIONS = 5

RequestHandler = Callable[[Request], Reply]


class Faulted(Exception):
    """A call to the system did not return."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class _Pending(NamedTuple):
    label: str
    timeout: float
    handler: RequestHandler | None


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
        self._on_spend = on_spend
        self._forkserver, self._limits = forkserver, limits
        self._ids = itertools.count()
        self.pending: dict[int, _Pending] = {}
        """The calls that were posted and have no result yet, by id."""
        self.seconds: dict[str, float] = {}
        """How long the last call of each method took."""
        self._cpu = 0.0
        self._violations: dict[str, Fault] = {}
        forkserver.output.take()
        self._pid, self._channel = forkserver.start_child(host_type.modules)
        self._scratch = scratch = Path(tempfile.mkdtemp()).resolve()
        if workdir is None:
            (workdir := scratch / "workdir").mkdir()
        limits = replace(limits, writable=(*limits.writable, scratch))
        self._send(
            Setup(forkserver.context, limits, forkserver.factory, host_type, workdir, scratch)
        )
        self._importing = not forkserver.forks

    @property
    def alive(self) -> bool:
        return self._pid is not None

    def call(self, method: str, *args: object, **how: Any) -> Any:
        """Post a call, and wait for its result."""
        return self.wait(self.post(method, *args, **how))

    def post(
        self,
        method: str,
        *args: object,
        handler: RequestHandler | None = None,
        timeout_factor: float = 1,
        label: str = "",
    ) -> int:
        """Ask for a call of the host's method, and return the call's id.

        It starts when those posted before it have ended, and is dropped if one of them fails.
        `handler` answers the requests that the system makes during it.
        """
        if self._importing:
            # A child that was not forked imports the system first, which no timeout limits.
            self._importing = False
            self.call("ready", timeout_factor=math.inf)
        call = Call(next(self._ids), method, args, handler is not None, queued=bool(self.pending))
        timeout = (self._limits.timeout or math.inf) * timeout_factor
        self.pending[call.id] = _Pending(label or method, timeout, handler)
        self._send(call)
        return call.id

    def wait(self, call_id: int) -> Any:
        """The result of the oldest pending call. Raises Faulted, or Outage."""
        label, timeout, handler = self.pending[call_id]
        now = time.monotonic()
        deadline, next_look = now + timeout, now + _TICK
        while True:
            message = self._receive(min(_TICK, max(deadline - now, 0)))
            now = time.monotonic()
            match message:
                case Request() if handler:
                    self._reply(handler(message))
                    deadline += time.monotonic() - now  # The suite's time is not the system's.
                # A queued call may have begun before this wait did, so its own clock decides.
                case Result() if not handler and message.seconds > timeout:
                    deadline = -math.inf
                case Result():
                    return self._take(message)
                case Notice(kind):
                    notify(kind)
                case Violation(text) if len(self._violations) < MOST_VIOLATIONS:
                    self._violations[text] = Fault("violation", printable(text))
            if now > min(deadline, next_look):
                if self._gone():
                    raise self._died()
                if now > deadline:
                    raise self._hung(f"{label}() took over {timeout:g} s (--rsi-timeout)")
                if self._limits.memory and self._pid:
                    self._check_memory(process_tree.resident_bytes(self._pid), busy=True)
                next_look = time.monotonic() + _TICK

    def post_overlapping(self, call_id: int, method: str, *args: object, requests: bool) -> None:
        """Have a call start at once. Only `listen` reads the messages that follow."""
        self._send(Call(call_id, method, args, requests, queued=False, overlaps=True))

    def reply(self, reply: Reply) -> None:
        self._send(reply)

    def listen(self) -> object:
        """The next message, or None after a moment. Raises Faulted if the process has ended."""
        message = self._receive(_TICK)
        if isinstance(message, Notice):
            notify(message.kind)
        elif isinstance(message, Result):
            self._check_memory(message.peak_memory)
        elif message is None and self._gone():
            raise self._died()
        elif message is None and self._limits.memory and self._pid:
            self._check_memory(process_tree.resident_bytes(self._pid))
        return message

    def ask_to_end(self) -> None:
        self._send(None)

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
            read_last_costs(self._channel, self._on_spend, wait=True)
        self._end(wait)

    def _reply(self, reply: Reply) -> None:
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
        if isinstance(message, Spent):
            self._on_spend(message.tokens, message.usd)
        return message

    def _take(self, result: Result) -> object:
        label = self.pending.pop(result.id).label
        self.seconds[label] = result.seconds
        self._cpu += result.cpu
        self._check_memory(result.peak_memory)
        if isinstance(fault := result.fault, Outage):
            self.pending.clear()
            raise fault
        if fault:
            raise self._faulted(fault.kind, fault.message, fault.detail)
        return result.value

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
        self.pending.clear()
        output = self.take_output()
        detail = f"{traceback}\n--- output ---\n{output}" if output else traceback
        return Faulted(Fault(kind, printable(message), detail.strip()))

    def _end(self, wait: bool = True) -> int | None:
        status = None
        if self._pid is not None:
            status = self._forkserver.end_child(wait)
            if not self._forkserver.alive:
                process_tree.kill_group(self._pid)
            self._pid = None
            read_last_costs(self._channel, self._on_spend, wait=False)
        self._channel.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        return status
