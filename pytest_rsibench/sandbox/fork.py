"""Starting a process as a copy of this one, which spares it the imports. Linux only."""

import os
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path


class Fork:
    """Runs `main` in a session of its own, and is waited for like a Popen.

    It writes to `output`, and of this process's other descriptors it has only those in `keep`.
    """

    def __init__(self, main: Callable[[], None], output: int, keep: Iterable[int]) -> None:
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.setsid()
                os.dup2(output, 1)
                os.dup2(output, 2)
                held = {int(entry.name) for entry in Path("/proc/self/fd").iterdir()}
                for descriptor in held - {0, 1, 2, *keep}:
                    with suppress(OSError):  # The listing's own is closed already.
                        os.close(descriptor)
                main()
            finally:
                os._exit(1)

    def poll(self) -> int | None:
        return self._wait(os.WNOHANG)

    def wait(self) -> int | None:
        return self._wait(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self._pid, signal.SIGKILL)

    def _wait(self, options: int) -> int | None:
        if self._status is None:
            done, status = os.waitpid(self._pid, options)
            self._status = os.waitstatus_to_exitcode(status) if done else None
        return self._status
