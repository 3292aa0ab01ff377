"""Makes a job's temporary folder, and ends the job with all that it started when its parent goes.

Only that parent holds the other end of the job's standard input, so the input closes however the
parent ends, even by SIGKILL.
"""

import os
import shutil
import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.store.store import stop_logging

_LONGEST = 45
"""The most characters in the temporary folder's path. A Unix socket's path may have about 100,
and `multiprocessing` makes such sockets in folders inside this one."""

_GRACE = 2.0
"""Seconds that the job gets to leave by itself."""
_FINISHING = 1.0
"""Seconds of those that `finishing` may take."""

stop_requested = threading.Event()
finishing = threading.Lock()
"""Held by an exam. Once a stop is requested it starts no more calls, and stores its answers."""


def make_scratch() -> str:
    """A new folder below TMPDIR. If its path is long, this is a short link to it."""
    folder = Path(tempfile.mkdtemp(prefix="rsibench-"))
    if len(str(folder)) > _LONGEST:
        link = Path("/tmp", folder.name)
        with suppress(OSError):
            link.symlink_to(folder)
            return str(link)
    return str(folder)


def _remove_scratch(scratch: str) -> None:
    shutil.rmtree(Path(scratch).resolve(), ignore_errors=True)
    with suppress(OSError):
        Path(scratch).unlink()


def stop_if_requested() -> None:
    if stop_requested.is_set():
        raise Unmeasurable("The run has ended.")


def watch_parent(channel: Channel, scratch: str) -> None:
    """Call this before any thread starts, since it forks."""
    pipe, job = os.dup(0), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A suite that is stuck in native code stops every thread, so a process watches too.
    if os.fork() == 0:
        try:
            channel.close()
            os.read(pipe, 1)
            _end_if_stuck(job)
        finally:
            leave(scratch)
    threading.Thread(target=_watch, args=[pipe, scratch], daemon=True).start()


def leave(scratch: str) -> NoReturn:
    stop_logging()  # The deaths that follow are our doing, not faults of the system.
    process_tree.kill(process_tree.descendants())
    process_tree.kill_marked(os.environ[process_tree.MARK])
    _remove_scratch(scratch)
    os._exit(0)


def _watch(pipe: int, scratch: str) -> None:
    os.read(pipe, 1)
    stop_requested.set()
    finishing.acquire(timeout=_FINISHING)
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
