"""Runs a library that scores answers in a process of its own, and sends it requests from a job.

There a scorer that never ends can be stopped, from any thread, and whatever the library does with
an answer stays out of the job.
"""

import atexit
import contextlib
import decimal
import os
import resource
import signal
import subprocess
import tempfile
import threading
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from pytest_rsibench.common import processes
from pytest_rsibench.contract.errors import InputError

_MEMORY = 4 * 2**30


class WorkerDidNotStart(RuntimeError):
    """The worker ended before it could take a request, so no answer is to blame."""

    @property
    def start_failure(self) -> str:
        """The last line that it printed. The probe of the scorer looks for this attribute."""
        return str(self).strip().splitlines()[-1]


class _Process:
    """One run of the worker."""

    def __init__(self, module: str) -> None:
        self._module = module
        self.connection, theirs = Pipe()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = processes.launch(
            module,
            theirs,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env={**os.environ, **processes.SCORING_ENVIRONMENT},
            start_new_session=False,  # A signal that ends the job's group should end it too.
        )

    def wait_until_ready(self) -> None:
        try:
            self.connection.recv()
        except (EOFError, ConnectionError):
            raise WorkerDidNotStart(str(self.why_it_ended())) from None

    def why_it_ended(self) -> Exception:
        """Wait for the worker, which has closed its connection, and return the error to raise."""
        status = self._process.wait()
        if status == -signal.SIGPROF:
            return TimeoutError()
        self._errors.seek(0)
        last_words = self._errors.read()[-2000:]
        return RuntimeError(f"The process {self._module} ended with status {status}.\n{last_words}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()
        self._errors.close()


class WorkerClient:
    """Keeps one process of a module whose `main` calls `serve`. Libraries are slow to import."""

    def __init__(self, module: str) -> None:
        atexit.register(self.close)
        self._module = module
        self._process: _Process | None = None
        self._turn = threading.Lock()

    def ask(self, method: str, *arguments: object, seconds: float) -> Any:
        """Call a method of the worker. Raises TimeoutError if it takes more than `seconds`."""
        with self._turn:
            try:
                if self._process is None:
                    self._process = _Process(self._module)
                    self._process.wait_until_ready()
                reply = self._exchange(self._process, (method, arguments, seconds))
            except BaseException:
                # Even after Ctrl-C it is replaced, or its late reply would answer the next request.
                self.close()
                raise
        if isinstance(reply, InputError):
            raise reply
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _exchange(self, process: _Process, request: object) -> Any:
        try:
            process.connection.send(request)
            return process.connection.recv()
        except (EOFError, ConnectionError):
            raise process.why_it_ended() from None


def serve(worker: object) -> None:
    """The worker's main loop. The methods of `worker` are the requests that a client can make."""
    # Ctrl-C is for the client to handle. This process ends when the connection closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A stricter limit may be in force already, and macOS refuses to limit memory.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    connection = Connection(processes.inherited_descriptor())
    with contextlib.suppress(EOFError, ConnectionError):
        connection.send("ready")
        while True:
            method, arguments, seconds = connection.recv()
            # The timer's signal ends the process, even in native code. It counts processor time,
            # so that a busy machine cannot cost an answer its score.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            try:
                # One request may change the precision of decimals, which would affect the others.
                with decimal.localcontext():
                    reply = getattr(worker, method)(*arguments)
            except InputError as error:
                reply = error
            signal.setitimer(signal.ITIMER_PROF, 0)
            connection.send(reply)
