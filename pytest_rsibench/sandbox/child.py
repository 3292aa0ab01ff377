"""The main loop of the system's process. It makes the job's calls, one at a time, in order."""

import faulthandler
import gc
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from pytest_rsibench.contract import BudgetExhausted, spending
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import headline, users_traceback
from pytest_rsibench.contract.notices import send_notices_to
from pytest_rsibench.contract.outages import Outage, always_retry_on, outage_behind
from pytest_rsibench.contract.plain_data import NotPlain
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.costs import cost_sender
from pytest_rsibench.sandbox.guard import Guard
from pytest_rsibench.sandbox.messages import Call, Reply, Request, Result, Setup, Violation
from pytest_rsibench.sandbox.output import trace_sudden_exits
from pytest_rsibench.store.entries import Fault

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class JobConnection:
    """Sends the system's requests to the job. Any thread may use it while a call is running."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._call: Call | None = None
        self._reply_pending = False

    def ask(self, request: str, *args: object) -> Any:
        if os.getpid() != self._pid:
            raise RuntimeError(
                f"{request}() was called from a process that the system started. Call it in the "
                "system's own process; any thread will do."
            )
        with self._lock:
            if self._call is None:
                raise BudgetExhausted("The cycle is over.")
            if not self._call.allows_requests:
                raise RuntimeError(
                    f"{request}() cannot be called here. Outside modify(), there is only "
                    "problem.query(), and only if the task has an oracle."
                )
            self._discard_pending_reply()
            self._channel.send(Request(self._call.id, request, args))
            self._reply_pending = True
            reply: Reply = self._channel.receive()
            self._reply_pending = False
        if reply.error is not None:
            raise reply.error
        return reply.value

    def begin(self, call: Call) -> None:
        self._call = call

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
            self._channel.receive()
            self._reply_pending = False


def main(inherited: Channel | None = None) -> NoReturn:
    """A forked child is given its channel. A new interpreter finds it on its command line."""
    try:
        channel = inherited or Channel.inherited()
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1)
        setup: Setup = channel.receive()
        # A forked child has the path already, with whatever the system's imports added to it.
        if inherited is None:
            sys.path[:] = setup.context.import_path
        _serve(channel, setup)
        gc.collect()  # This closes the files that the system left open, and so flushes them.
        sys.stdout.flush()
        channel.send(None)  # Its own children may hold the socket open after it has gone.
    finally:
        os._exit(0)


def _serve(channel: Channel, setup: Setup) -> None:
    connection = JobConnection(channel)
    spending.send_costs_to(cost_sender(channel))
    host = setup.host_type(setup, connection)
    _use_folders(setup.workdir, setup.scratch)
    trace_sudden_exits()
    send_notices_to(channel.send)
    always_retry_on(setup.limits.retry_on)
    refused = threading.Event()

    def report(violation: str) -> None:
        refused.set()
        # It is sent at once, so that it is recorded even if the system then dies.
        channel.send(Violation(violation))

    def classify(error: BaseException) -> Fault | Outage:
        # A client reports a connection that the guard refused as it does a server that is down.
        outage = None if refused.is_set() else outage_behind(error, setup.limits.retry_on)
        return outage or _fault(error)

    Guard(setup.limits, setup.context.root, report).install()
    (cpu_before, _), fault = _usage(), None
    while call := channel.receive():
        if call.queued and fault:
            continue
        started = time.monotonic()
        connection.begin(call)
        refused.clear()
        try:
            value, fault = getattr(host, call.method)(*call.args), None
        except BaseException as error:
            value, fault = None, classify(error)
        connection.end()
        seconds, (cpu, peak) = time.monotonic() - started, _usage()
        channel.send(Result(call.id, value, fault, seconds, cpu - cpu_before, peak))
        cpu_before = cpu


def _use_folders(workdir: Path, scratch: Path) -> None:
    os.chdir(workdir)
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    # Bytecode is matched to its source by the second, so a restored file could run stale code.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def _fault(error: BaseException) -> Fault:
    if isinstance(error, InputError):
        return Fault("contract", str(error))
    if isinstance(error, NotPlain):
        return Fault("answer", str(error), users_traceback(error))
    kind = "memory" if isinstance(error, MemoryError) else "crash"
    return Fault(kind, headline(error), users_traceback(error))


def _usage() -> tuple[float, int]:
    """CPU seconds, finished children's included, and peak resident bytes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
    return time.process_time() + children.ru_utime + children.ru_stime, peak
