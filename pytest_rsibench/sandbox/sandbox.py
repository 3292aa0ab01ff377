"""The job's handle on the system's process: calls with a deadline, and every way they can end."""

import math
import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pytest_rsibench.contract.failures import printable
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.forkserver_client import ForkServerClient, Setup
from pytest_rsibench.sandbox.messages import SLICE, Call
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import Fault

_JANITOR = ThreadPoolExecutor(1)
"""Removes scratch folders while the next process is already at work."""

_TICK = 0.1
_LONG_TICK = 1.0
"""Seconds between looks at a process whose memory need not be watched."""
_MOST_VIOLATIONS = 5

RequestHandler = Callable[[str, tuple[Any, ...]], tuple[object, Exception | None]]
"""Answers a request that the system makes during a call, with (result, error to raise there)."""


class Faulted(Exception):
    """A call to the system did not return."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class Sandbox:
    """A fresh process, in which a host of `host_type` wraps the system."""

    def __init__(
        self,
        forkserver: ForkServerClient,
        limits: Limits,
        host_type: type[SystemHost],
        workdir: Path | None = None,
    ) -> None:
        self._forkserver, self._limits = forkserver, limits
        self._setup = Setup(limits, host_type, workdir)
        self._cpu = 0.0
        self._dismissed = False
        self._owed = 0
        self._doze: tuple[bytes, float] | None = None
        self._importing = not forkserver.forks
        self._violations: dict[str, Fault] = {}
        forkserver.output.take()
        child = forkserver.take_child(self._setup)
        self._pid, self._channel, self._scratch = child.pid, child.channel, child.scratch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._pid is not None

    def call(
        self,
        method: str,
        *args: object,
        handler: RequestHandler | None = None,
        timeout_factor: float = 1,
        label: str = "",
    ) -> Any:
        """Call the host's method, allowing it `timeout_factor` times the timeout. Raises Faulted."""
        self.post([Call(method, args, allows_requests=handler is not None)])
        return self.wait(label or method, handler, timeout_factor)

    def post(self, calls: Sequence[Call]) -> None:
        """Start a round, once the last is over. A fault or slow calls drop the rest of it."""
        if self._importing:
            # A child that was not forked imports the system first, which is no part of any call.
            self._importing = False
            self.call("ready", timeout_factor=math.inf)
        allows_requests = any(call.allows_requests for call in calls)
        quiet = len(calls) > 1 and not allows_requests and self._forkserver.forks
        tone = self._forkserver.bell.next_tone() if quiet else None
        self._send((list(map(tuple, calls)), tone))
        self._owed = len(calls)
        self._doze = (tone, time.monotonic() + SLICE) if tone else None
        if allows_requests or len(calls) > 1:  # Now the child has enough to get on with.
            self._forkserver.prepare(self._setup)

    @property
    def busy(self) -> bool:
        """Whether the round has more results to give."""
        return self.alive and self._owed > 0

    @property
    def has_result(self) -> bool:
        """Whether `wait` is sure to end at once."""
        return bool(inbox := self._channel.inbox) and inbox[0][0] == "done"

    def wait(
        self, label: str, handler: RequestHandler | None = None, timeout_factor: float = 1
    ) -> Any:
        """The result of the round's next call. Raises Faulted."""
        if self._doze and not self._channel.inbox and not self._forkserver.bell.doze(*self._doze):
            self._doze = None
        allowed = (self._limits.timeout or math.inf) * timeout_factor
        pause = _TICK if self._limits.memory else _LONG_TICK
        now = time.monotonic()
        deadline, next_look = now + allowed, now + pause
        while True:
            message = self._receive(min(pause, max(deadline - now, 0)))
            now = time.monotonic()
            if message is None:
                pass
            elif message[0] == "ask":
                assert handler is not None
                self._send(handler(message[1], message[2]))
                # The time that the suite takes is not the system's.
                deadline += time.monotonic() - now
            elif message[0] == "done":
                _, seconds, stops, *outcome = message
                self._owed = 0 if stops else self._owed - 1
                # The call may have begun before this wait did.
                if seconds <= allowed:
                    return self._result(*outcome)
                deadline = -math.inf
            elif len(self._violations) < _MOST_VIOLATIONS:
                self._violations[message[1]] = Fault("violation", printable(message[1]))
            if now > min(deadline, next_look):
                if self._gone():
                    raise self._died()
                if now > deadline:
                    raise self._hung(f"{label}() took over {allowed:g} s (--rsi-timeout)")
                if self._limits.memory and self._pid:
                    self._check_memory(process_tree.resident_bytes(self._pid), busy=True)
                next_look = time.monotonic() + pause

    def take_usage(self) -> tuple[float, list[Fault]]:
        """The CPU seconds and the violations since the last time that they were taken."""
        usage = self._cpu, list(self._violations.values())
        self._cpu, self._violations = 0.0, {}
        return usage

    def dismiss(self) -> None:
        """Let the process start to leave. `close` must follow."""
        if self.alive and not self._dismissed:
            self._dismissed = True
            self._send(None)

    def close(self, wait: bool = True) -> None:
        """End the process. Without `wait`, it may take a moment more to go."""
        self.dismiss()
        with suppress(EOFError, TimeoutError):
            # Looking for its descendants is slow, and most systems never have any.
            if self._pid and self._channel.receive(1.0) == "childless" and not wait:
                self._forkserver.reap(self._pid)
                self._pid = None
        self._end()

    def _send(self, message: object) -> None:
        # If it has died, the next wait will say how.
        with suppress(ConnectionError):
            self._channel.send(message)

    def _receive(self, timeout: float) -> Any:
        try:
            return self._channel.receive(timeout)
        except TimeoutError:
            return None
        except EOFError:
            raise self._died() from None

    def _result(self, result: object, fault: tuple[str, str, str], cpu: float, peak: int) -> object:
        self._cpu += cpu
        self._check_memory(peak)
        if fault is not None:
            raise self._faulted(*fault)
        return result

    def _gone(self) -> bool:
        """Whether it has died with nothing left to say. Its children may hold the socket open."""
        dead = not self._pid or self._forkserver.poll(self._pid) is not None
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
            if not self._pid or self._forkserver.poll(self._pid) is not None:
                break
            time.sleep(_TICK / 20)
        return self._faulted("crash", f"the process {process_tree.cause_of_death(self._end())}")

    def _faulted(self, kind: str, message: str, traceback: str = "") -> Faulted:
        output = self._forkserver.output.take()
        detail = f"{traceback}\n--- output ---\n{output}" if output else traceback
        return Faulted(Fault(kind, printable(message), detail.strip()))

    def _end(self) -> int | None:
        status = None
        if self._pid is not None:
            status = self._forkserver.end(self._pid)
            if not self._forkserver.alive:
                process_tree.kill_group(self._pid)
            self._pid = None
        self._channel.close()
        _JANITOR.submit(shutil.rmtree, self._scratch, ignore_errors=True)
        return status
