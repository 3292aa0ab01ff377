"""Starts other processes, and ends them together with whatever they started. It is not public.

Any process may call it. `launch` runs one of the package's own modules, which talks to its parent
over a socket: a job, a fork server, a system's process, or a library that scores answers.
`running` runs any command for the length of a block: a user's, or an answer that is code.

A process gets a session of its own. It then has no terminal to wait for, Ctrl-C does not reach it,
and it leads a process group that its descendants join, so that one signal ends them all.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Protocol

SCORING_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
"""The variables for a process that scores answers under a memory limit.

The hash seed is fixed, because code may iterate over sets. BLAS gets one thread, because a thread
pool would use up the memory.
"""


class _SocketEnd(Protocol):
    """A socket, or a connection of `multiprocessing`."""

    def fileno(self) -> int: ...

    def close(self) -> None: ...


def launch(module: str, theirs: _SocketEnd, **options: Any) -> subprocess.Popen[bytes]:
    """Run `module.main()` in a new interpreter, and hand it one end of a socket.

    That end is closed in this process. `options` are those of `subprocess.Popen`.
    """
    program = f"from {module} import main; main()"
    with closing(theirs):
        descriptor = theirs.fileno()
        command = [sys.executable, "-P", "-u", "-c", program, str(descriptor)]
        return _start(command, pass_fds=[descriptor], **options)


def inherited_descriptor() -> int:
    """In a process that `launch` started, the file descriptor of its end of the socket."""
    return int(sys.argv[1])


@contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, and kill its whole process group when the block ends.

    `options` are those of `subprocess.Popen`.
    """
    with _start(command, **options) as process:
        try:
            yield process
        finally:
            kill_group(process.pid)


def kill_group(leader: int) -> None:
    """Kill the process group of this leader, unless it has already gone."""
    # macOS raises PermissionError for a group whose members have all exited.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("start_new_session", True)
    return subprocess.Popen(command, **options)
