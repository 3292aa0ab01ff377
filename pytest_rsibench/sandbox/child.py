"""The main loop of the system's process: it answers the job's calls, one at a time."""

import faulthandler
import gc
import math
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from pytest_rsibench.contract import BudgetExhausted, plain_data
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import headline, users_traceback
from pytest_rsibench.contract.plain_data import NotPlain
from pytest_rsibench.plan.references import factory_arguments, load
from pytest_rsibench.plan.seeding import reseed
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.guard import Guard
from pytest_rsibench.sandbox.messages import NUDGE, SLICE, ring
from pytest_rsibench.sandbox.output import trace_sudden_exits

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_ROOM = 2**15
"""Bytes of results that the socket is sure to hold while the job dozes."""


class JobConnection:
    """The system's line to the job, usable from any thread while the job is waiting on a call."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._open = self._allows_requests = False
        self._reply_owed = False

    def ask(self, request: str, *args: object) -> Any:
        if not self.at_home():
            raise RuntimeError(
                f"{request}() was called from a process that the system started. Call it in the "
                "system's own process; any thread will do."
            )
        with self._lock:
            if not self._open:
                raise BudgetExhausted("The cycle is over.")
            if not self._allows_requests:
                raise RuntimeError(
                    f"{request}() cannot be called here. Outside modify(), there is only "
                    "problem.query(), and only if the task has an oracle."
                )
            self._settle()
            self._channel.send(("ask", request, args))
            self._reply_owed = True
            result, error = self._channel.receive()
            self._reply_owed = False
        if error is not None:
            raise error
        return result

    def report_violation(self, message: str) -> None:
        # Sent at once, so that the system's death cannot take it back.
        self._channel.send(("violation", message))

    def at_home(self) -> bool:
        return os.getpid() == self._pid

    def open(self, allows_requests: bool) -> None:
        self._open, self._allows_requests = True, allows_requests

    def close(self) -> None:
        if not self.at_home():
            os._exit(0)
        with self._lock:
            self._open = False
            self._settle()

    def _settle(self) -> None:
        # A signal handler of the system's may have interrupted the wait for a reply.
        if self._reply_owed:
            self._channel.receive()
            self._reply_owed = False


def serve(channel: Channel, rope: int | None) -> NoReturn:
    """Only a fork has the `rope` of the job's bell."""
    try:
        _serve(channel, rope)
    finally:
        os._exit(0)


def main() -> None:
    serve(Channel.inherited(), None)


def _serve(channel: Channel, rope: int | None) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    context, limits, factory, host_type, workdir, scratch = channel.receive()
    if rope is None:  # A fork has the path already, and what the system's imports added to it.
        sys.path[:] = context.import_path
    line = JobConnection(channel)
    host = host_type(load(factory, context.root), workdir, line)
    _move_in(workdir, scratch)
    trace_sudden_exits()
    Guard(limits, line.report_violation).install()
    _warm_up(channel)
    _answer(host, channel, line, limits.memory or math.inf, rope)
    # Let the system's open files flush.
    del host
    gc.collect()
    with suppress(Exception):
        sys.stdout.flush()
    channel.send("childless" if _childless() else None)


def _answer(
    host: object, channel: Channel, line: JobConnection, memory: float, rope: int | None
) -> None:
    """Make each round's calls, up to the first that faults or that ends after its time."""
    before, _ = _usage()
    while (message := channel.receive()) is not None:
        calls, tone = message
        until, unread = time.monotonic() + SLICE, 0
        for number, (method, args, allows_requests) in enumerate(calls):
            if tone and number == len(calls) * 4 // 5:
                ring(rope, NUDGE)  # The job can score the results so far during the rest.
            started = time.monotonic()
            line.open(allows_requests)
            result, fault = _outcome(getattr(host, method), args)
            line.close()
            (after, peak), now = _usage(), time.monotonic()
            stops = fault is not None or now > until or peak > memory
            unread += len(result) if isinstance(result, bytes) else 0
            if unread > _ROOM:
                ring(rope, tone)
            seconds = 0.0 if allows_requests else now - started
            channel.send(("done", seconds, stops, result, fault, after - before, peak))
            before = after
            if stops:
                break
        ring(rope, tone)


def _warm_up(channel: Channel) -> None:
    """A fork copies each page when it is first touched. Touch the usual ones while nobody waits."""
    reseed(0)
    factory_arguments(JobConnection, channel=channel)
    plain_data.unpack(plain_data.pack([0.5]))


def _move_in(workdir: Path, scratch: Path) -> None:
    os.chdir(workdir)
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    # Bytecode is matched to its source by the second, so a restored file could run stale code.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def _outcome(method: Callable[..., object], args: tuple[object, ...]) -> tuple[object, object]:
    """The call's (result, fault)."""
    try:
        return method(*args), None
    except InputError as error:
        return None, ("contract", str(error), "")
    except NotPlain as error:
        return None, ("answer", str(error), users_traceback(error))
    except BaseException as error:
        kind = "memory" if isinstance(error, MemoryError) else "crash"
        return None, (kind, headline(error), users_traceback(error))


def _childless() -> bool:
    """Whether this process never started another."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return not resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return False


def _usage() -> tuple[float, int]:
    """CPU seconds, finished children's included, and peak resident bytes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
    return time.process_time() + children.ru_utime + children.ru_stime, peak
