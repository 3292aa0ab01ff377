"""Runs an answer that is Python code in a separate process. Users' scorers call it, in a job."""

import contextlib
import json
import math
import os
import pickle
import selectors
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pytest_rsibench.common import processes
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites import _code_runner

__all__ = ["CodeResult", "run_code"]

_START_SECONDS = 60
_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    kind.__name__: kind for kind in (bytes, dict, frozenset, list, set, tuple)
}


@dataclass(frozen=True)
class CodeResult:
    """What one call returned, or, if `error` is not None, why it returned nothing."""

    value: Any = None
    error: str | None = None


class _Lost(Exception):
    """The process will give no further result."""


def run_code(
    source: str,
    function: str,
    calls: Iterable[tuple[Any, ...]],
    *,
    seconds: float = 2.0,
    memory: int = 2**30,
) -> list[CodeResult]:
    """Load `source` in a new process, and call `function` with each tuple of arguments.

    Loading and each call get `seconds`, and the process gets `memory` bytes. Whatever goes wrong
    in the code becomes that call's `error`. This stops accidents, and is no security boundary.
    """
    calls = list(calls)
    _check(calls, seconds, memory)
    if not isinstance(source, str):
        return [CodeResult(error=f"TypeError: the code is {show(source)}, not text")] * len(calls)
    results: list[CodeResult] = []
    while left := calls[len(results) :]:
        with _started((source, function, left, seconds, int(memory))) as replies:
            results += _collect(replies, len(left), seconds)
    return results


def _check(calls: list[tuple[Any, ...]], seconds: float, memory: int) -> None:
    if not (isinstance(seconds, int | float) and 0 < seconds <= 86_400):
        raise InputError(f"seconds is {show(seconds)}. Give a number above 0, and at most a day.")
    if not (isinstance(memory, int | float) and 2**25 <= memory < math.inf):
        raise InputError(f"memory is {show(memory)}. Give it in bytes, at least 2**25 (32 MiB).")
    for call in calls:
        if not isinstance(call, tuple):
            raise InputError(f"A call is {show(call)}. Give a tuple of arguments, such as (x,).")


class _Replies:
    """The process's lines, read with a limit on the wait and on the length."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._unread = b""

    def next(self, seconds: float) -> CodeResult:
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            while b"\n" not in self._unread and len(self._unread) <= _code_runner.MOST_BYTES:
                if not selector.select(deadline - time.monotonic()):
                    raise _Lost(f"TimeoutError: no result in {seconds:g} s")
                if not (chunk := os.read(self._pipe, 2**16)):
                    raise _Lost("ChildProcessError: the code's process ended without a result")
                self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return _parse(line)


@contextlib.contextmanager
def _started(request: object) -> Iterator[_Replies]:
    with (
        tempfile.TemporaryDirectory(prefix="rsibench-code-", ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryFile() as stdin,
    ):
        pickle.dump(request, stdin)
        stdin.seek(0)
        with processes.running(
            [sys.executable, "-BPs", _code_runner.__file__],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=scratch,
            env=_environment(scratch),
        ) as process:
            assert process.stdout is not None
            yield _Replies(process.stdout.fileno())


def _environment(scratch: str) -> dict[str, str]:
    """The variables that the code gets. The caller's may hold API keys, so they are not passed."""
    environment = {**processes.SCORING_ENVIRONMENT, "HOME": scratch, "TMPDIR": scratch}
    if "LD_LIBRARY_PATH" in os.environ:  # Some builds of Python cannot start without it.
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    return environment


def _collect(replies: _Replies, count: int, seconds: float) -> list[CodeResult]:
    """The results of `count` calls, or fewer if a call hangs or ends the process."""
    try:
        replies.next(_START_SECONDS)
    except _Lost as lost:
        # The code has not run yet, so this is not its failure.
        raise RuntimeError(
            f"run_code could not start ({lost}). Are the calls plain data?"
        ) from None
    try:
        loaded = replies.next(seconds)
    except _Lost as lost:
        loaded = CodeResult(error=str(lost))
    if loaded.error is not None:
        return [loaded] * count
    results = []
    try:
        for _ in range(count):
            results.append(replies.next(seconds))
    except _Lost as lost:
        results.append(CodeResult(error=str(lost)))
    return results


def _parse(line: bytes) -> CodeResult:
    try:
        reply = json.loads(line)
        if "error" in reply:
            return CodeResult(error=str(reply["error"]))
        return CodeResult(_decode(reply["value"]))
    except (ValueError, TypeError, LookupError, RecursionError):
        raise _Lost("ChildProcessError: the code's process sent an unreadable result") from None


def _decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, items = value
    return _CONTAINERS[kind]([_decode(item) for item in items])
