"""The main loop of the system's process, which the fork server starts.

It makes the job's calls in order, or overlaps them. Results, declared costs, notices and violations
all go back over one channel, which `sandbox.sandbox` reads in the job.
"""

import faulthandler
import gc
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from contextvars import copy_context
from pathlib import Path
from typing import NoReturn

from pytest_rsibench.common import concurrency, openai_streams
from pytest_rsibench.common.failures import headline, users_traceback
from pytest_rsibench.common.notices import send_notices_to
from pytest_rsibench.common.outages import Outage, always_retry_on, outage_behind
from pytest_rsibench.common.plain_data import NotPlain
from pytest_rsibench.contract import child_requests, spending
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.connection import JobConnection, overlapping_call
from pytest_rsibench.sandbox.guard import Guard, MissedFiles
from pytest_rsibench.sandbox.hidden_answers import hide_answers, outage_from_new_file
from pytest_rsibench.sandbox.messages import Call, CallResult, Reply, Setup, Spent, Violation
from pytest_rsibench.sandbox.opened_files import WATCHER
from pytest_rsibench.sandbox.output import trace_sudden_exits
from pytest_rsibench.store.entries import Fault

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def main(inherited: Channel | None = None) -> NoReturn:
    """A forked child is given its channel. A new interpreter finds it on its command line."""
    try:
        channel = inherited or Channel.inherited()
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1)
        setup: Setup = channel.receive()
        # A forked child has the path already, with whatever the system's imports added to it.
        if inherited is None:
            setup.context.enter()
        _serve(channel, setup)
        gc.collect()  # This closes the files that the system left open, and so flushes them.
        sys.stdout.flush()
        channel.send(None)  # Its own children may hold the socket open after it has gone.
    finally:
        os._exit(0)


def _serve(channel: Channel, setup: Setup) -> None:
    connection = JobConnection(channel)
    spending.send_costs_to(_cost_sender(channel))
    WATCHER.watch()
    host = setup.host_type(setup, connection)
    _use_folders(setup.workdir, setup.scratch)
    trace_sudden_exits()
    if os.environ.get("PYTHONBREAKPOINT") in (None, ""):
        sys.breakpointhook = _refuse_breakpoint
    send_notices_to(channel.send)
    always_retry_on(setup.limits.retry_on)
    openai_streams.watch()
    concurrency.allow(setup.limits.concurrency)
    hidden = hide_answers(setup, WATCHER.read_at_import())
    missed = MissedFiles(setup.context.root)
    missed.install()
    server = _Server(channel, connection, host, setup.limits.retry_on, missed, hidden)
    Guard(setup.limits, setup.context.root, server.report).install()
    # The job reads nothing until it has sent its first call, so the notices wait for that.
    first = channel.receive()
    if first:
        WATCHER.report(setup.context.root, setup.limits)
        server.run(first)


class _Server:
    def __init__(
        self,
        channel: Channel,
        connection: JobConnection,
        host: object,
        retry_on: Collection[str],
        missed: MissedFiles,
        hidden: Collection[Path],
    ) -> None:
        self._channel, self._connection = channel, connection
        self._host, self._retry_on, self._missed = host, retry_on, missed
        self._hidden = hidden
        self._cpu, _ = _usage()
        self._counting = threading.Lock()

    def run(self, message: object) -> None:
        """Deal with this message and those that follow, until the job sends None."""
        overlapping = self._connection.overlapping
        while message:
            match message:
                case Reply(id=int(call_id)) if asker := overlapping.get(call_id):
                    asker.replies.put(message)
                case Call(overlaps=True):
                    self._start_overlapping(message)
                case Call():
                    self._answer(message, self._connection)
            message = self._channel.receive()

    def report(self, violation: Violation) -> None:
        violation.id = overlapping_call.get()
        self._connection.of_call(violation.id).refused = True
        # It is sent at once, so that it is recorded even if the system then dies.
        self._channel.send(violation)

    def _start_overlapping(self, call: Call) -> None:
        self._connection.overlapping[call.id] = JobConnection(self._channel, overlaps=True)
        # The call sees the context variables that the factory and set_state() have set.
        thread = threading.Thread(
            target=copy_context().run, args=[self._overlap, call], daemon=True
        )
        try:
            thread.start()
        except RuntimeError:
            del self._connection.overlapping[call.id]
            # Like a busy service, the machine may have room again once other calls have ended.
            busy = Outage("the machine refused another thread. Lower --rsi-concurrency", None, "")
            self._channel.send(CallResult(call.id, None, busy, 0.0, 0))

    def _overlap(self, call: Call) -> None:
        overlapping_call.set(call.id)
        self._answer(call, self._connection.overlapping[call.id])
        del self._connection.overlapping[call.id]

    def _answer(self, call: Call, connection: JobConnection) -> None:
        """Make the call, and send its result."""
        value = None
        fault: Fault | Outage | None = None
        needs_new_process = False
        connection.begin(call)
        self._missed.latest = None
        try:
            value = getattr(self._host, call.method)(*call.args)
        except BaseException as error:
            # A client reports a connection that the guard refused as it does a server that is down.
            outage = None if connection.refused else outage_behind(error, self._retry_on)
            if not outage and not connection.refused:
                outage = outage_from_new_file(error, self._hidden)
                needs_new_process = outage is not None
            fault = outage or self._with_advice(_fault(error), error)
        connection.end()
        with self._counting:  # Each result takes the CPU time since the last, so they add up.
            total, peak = _usage()
            cpu, self._cpu = total - self._cpu, total
        self._channel.send(CallResult(call.id, value, fault, cpu, peak, needs_new_process))

    def _with_advice(self, fault: Fault, error: BaseException) -> Fault:
        advice = self._missed.latest
        if isinstance(error, FileNotFoundError):
            advice = self._missed.advice(error.filename) or advice
        return Fault(fault.kind, f"{fault.message}. {advice}", fault.detail) if advice else fault


def _cost_sender(channel: Channel) -> spending.Receiver:
    """Make a receiver that sends each cost at once, so that it counts even if the system dies."""
    pid = os.getpid()

    def send(tokens: int | None, usd: float | None) -> None:
        if os.getpid() == pid:
            channel.send(Spent(tokens, usd, overlapping_call.get()))
        else:  # The system has forked, and two processes that write to one socket garble it.
            child_requests.ask("spend", tokens, usd)

    return send


def _refuse_breakpoint(*args: object, **keywords: object) -> NoReturn:
    raise RuntimeError("breakpoint() has no terminal in the system's own process. Add --rsi-debug.")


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
