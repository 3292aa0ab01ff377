"""Finds, measures and kills a process together with its descendants.

The main process, jobs and fork servers call it, so that no process outlives a run.
"""

import ctypes
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "PYTEST_RSIBENCH_JOB_MARK"
"""The environment variable that identifies a job in all of its descendants."""

_PR_SET_CHILD_SUBREAPER = 36


def portable() -> bool:
    """Whether to avoid forking and adopting orphans, which are only safe on Linux."""
    return sys.platform != "linux" or bool(os.environ.get("PYTEST_RSIBENCH_PORTABLE"))


def has_other_threads() -> bool:
    """Whether a fork would lose a thread that its child may wait for, as one of OpenMP's."""
    if threading.active_count() > 1:
        return True
    # NumPy's OpenBLAS ends its threads before any fork, so those are gone after this one.
    with warnings.catch_warnings(action="ignore"):
        if (child := os.fork()) == 0:
            os._exit(0)
    os.waitpid(child, 0)
    names = []
    for thread in psutil.Process().threads():
        with suppress(OSError):  # It has just ended.
            names.append(Path(f"/proc/self/task/{thread.id}/comm").read_text())
    # pandas brings in Arrow, whose allocator has a thread that a child does well without.
    return sum(not name.startswith("jemalloc") for name in names) > 1


def adopt_orphans(adopts: bool = True) -> bool:
    """Become the parent of every descendant that loses its own, if the platform allows."""
    if portable():
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0) == 0)


def descendants(pid: int | None = None) -> list[psutil.Process]:
    try:
        # A shortcut: psutil scans every process, but waitid raises at once if we have no child.
        if pid is None and sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return psutil.Process(pid).children(recursive=True)
    except (psutil.Error, ChildProcessError):
        return []


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_marked(mark: str) -> None:
    """End every other process of a job, even one that left its session and lost its parent."""
    kill(
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(MARK) == mark and process.pid != os.getpid()
    )


def resident_bytes(pid: int) -> int:
    """The memory of a process and its descendants."""
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *descendants(pid)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def cause_of_death(status: int | None) -> str:
    if status is None:
        return "lost its connection"
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"
