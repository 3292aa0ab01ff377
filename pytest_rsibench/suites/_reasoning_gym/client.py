"""Starts the worker that runs reasoning-gym, and sends it requests. It runs in a job."""

import atexit
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

from pytest_rsibench.contract.errors import InputError

SECONDS_TO_GENERATE = 120
SECONDS_TO_SCORE = 5
"""Both limits are in processor time."""

_WORKER = "pytest_rsibench.suites._reasoning_gym.worker"
# Some generators iterate over sets, so the hash seed is fixed. BLAS gets one thread, because a
# thread pool would use up the memory limit.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class DataSet:
    """One of the package's data sets, with the settings that the user gave."""

    name: str
    settings: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.name!r} with {self.settings}" if self.settings else repr(self.name)

    def refusal(self, reason: str) -> InputError:
        """The error that says why this data set cannot be used."""
        remedy = "Choose other settings, or another data set" if self.settings else "Choose another"
        return InputError(f"The data set {self} cannot be used: {reason}. {remedy}.")


@dataclass(frozen=True)
class Problem:
    question: str
    answer: str | None
    """A right answer, if the package gives one."""
    item: bytes
    """All that the scorer needs. It stays pickled, since only the worker imports the package."""


@dataclass(frozen=True)
class Unusable:
    """Stands in for a problem that cannot be made, or cannot be scored rightly."""

    reason: str


class _Process:
    """One run of the worker."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _WORKER, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **_ENVIRONMENT},
            )

    def why_it_ended(self) -> Exception:
        """Wait for the worker, which has closed its connection, and return the error to raise."""
        status = self._process.wait()
        if status == -signal.SIGPROF:
            return TimeoutError()
        self._errors.seek(0)
        last_words = self._errors.read()[-2000:]
        return RuntimeError(f"reasoning-gym's process ended with status {status}.\n{last_words}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()
        self._errors.close()


class _Client:
    """Keeps one worker for all data sets, since the package takes seconds to import."""

    def __init__(self) -> None:
        self._process: _Process | None = None
        self._turn = threading.Lock()

    def ask(self, method: str, *arguments: object, seconds: float) -> Any:
        """Call a method of the worker. Raises TimeoutError if it takes more than `seconds`."""
        with self._turn:
            if self._process is None:
                self._process = _Process()
            try:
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


client = _Client()
atexit.register(client.close)
