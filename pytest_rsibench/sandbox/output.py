"""Captures the end of what a system prints, to keep with its cycles, exams and faults.

`OutputTail` runs in the parent process that reads the output. `trace_sudden_exits` runs in the
system's process.
"""

import faulthandler
import os
import select
import sys
import threading
from typing import NoReturn

from pytest_rsibench.common.secrets import without_secrets

_KEPT = 4000


def trace_sudden_exits() -> None:
    """Print a traceback whenever this process calls `os._exit` or sends itself a signal."""
    home, real_exit, real_kill = os.getpid(), os._exit, os.kill

    def trace() -> None:
        caller = sys._getframe(2).f_globals.get("__package__")
        if os.getpid() == home and caller != __package__:
            faulthandler.dump_traceback(2, all_threads=False)

    def _exit(status: int) -> NoReturn:
        trace()
        real_exit(status)

    def kill(pid: int, signal: int, /) -> None:
        if pid == home and signal:
            trace()
        real_kill(pid, signal)

    for wrapper in (_exit, kill):
        # Take the original's name, so that the function can still be pickled.
        wrapper.__module__, wrapper.__qualname__ = "os", wrapper.__name__
        setattr(os, wrapper.__name__, wrapper)


class OutputTail:
    """Drains a pipe for as long as it is open, and keeps only the end."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor: int | None = descriptor
        self._lock = threading.Lock()
        self._tail = b""
        self._total = 0
        threading.Thread(target=self._follow, args=[descriptor], daemon=True).start()

    def take(self) -> str:
        """What was printed since the last call."""
        with self._lock:
            self._drain()
            tail, dropped = self._tail, self._total - len(self._tail)
            self._tail, self._total = b"", 0
        text = tail.decode(errors="backslashreplace").rstrip()
        text = text and without_secrets(text)
        return f"[{dropped:,} earlier bytes left out]\n{text}" if dropped else text

    def _follow(self, descriptor: int) -> None:
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while self._descriptor is not None:
            poller.poll()
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        # Bounded, so that an endless flood cannot hold the lock.
        for _ in range(16):
            if self._descriptor is None:
                return
            try:
                chunk = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                return
            if not chunk:
                os.close(self._descriptor)
                self._descriptor = None
            self._tail = (self._tail + chunk)[-_KEPT:]
            self._total += len(chunk)
