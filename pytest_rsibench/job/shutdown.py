"""Ending a job, and all that it started, when pytest goes.

The job's standard input is its lifeline: only pytest holds the other end, so it closes however
pytest ends.
"""

import os
import shutil
import signal
import threading
import time
from typing import NoReturn

from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.store.store import stop_logging

_GRACE = 2.0
"""Seconds that the job gets to leave by itself."""
_LINGER = 1.0
"""Seconds of those that `winding_up` may take."""

stop_requested = threading.Event()
winding_up = threading.Lock()
"""Held by work that, once `stop_requested`, starts no more calls and stores the results that it has."""


def hold(channel: Channel, scratch: str) -> threading.Thread:
    """Watch the lifeline. Call it before any thread starts, and start the one that it returns."""
    lifeline, job = os.dup(0), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A suite that is stuck in native code stops every thread, so a process watches too.
    if os.fork() == 0:
        try:
            channel.close()
            os.read(lifeline, 1)
            _end_if_stuck(job)
        finally:
            leave(scratch)
    return threading.Thread(target=_watch, args=[lifeline, scratch], daemon=True)


def leave(scratch: str) -> NoReturn:
    stop_logging()  # The deaths that follow are our doing, not faults of the system.
    process_tree.kill(process_tree.descendants())
    process_tree.kill_marked(os.environ[process_tree.MARK])
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _watch(lifeline: int, scratch: str) -> None:
    os.read(lifeline, 1)
    stop_requested.set()
    winding_up.acquire(timeout=_LINGER)
    leave(scratch)


def _end_if_stuck(job: int) -> None:
    deadline = time.monotonic() + _GRACE
    while os.getppid() == job and time.monotonic() < deadline:
        time.sleep(0.02)
    if os.getppid() == job:
        # Once the job has gone, the orphans that it adopted could no longer be listed.
        others = [
            process for process in process_tree.descendants(job) if process.pid != os.getpid()
        ]
        os.kill(job, signal.SIGKILL)
        process_tree.kill(others)
