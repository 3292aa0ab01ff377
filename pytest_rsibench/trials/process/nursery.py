"""The parent of the system's processes. It pays for the imports once, and never sees a task."""

import gc
import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.trials.loading import defining_files
from pytest_rsibench.trials.process import child, family
from pytest_rsibench.trials.process.channel import Channel, launch
from pytest_rsibench.trials.streams import reseed

START, POLL, END = b"s", b"p", b"e"


class _Nursery:
    """Has one child at a time."""

    def __init__(self, control: Channel, adopts: bool) -> None:
        self._control = control
        self._adopts = adopts
        # A fork keeps only the calling thread, so a module that started others needs importing.
        self._forks = not family.portable() and threading.active_count() == 1
        self._started_by_imports = set(family.descendants())
        self._spawned: subprocess.Popen[bytes] | None = None
        self._pid = 0
        self._status: int | None = None

    def serve(self) -> None:
        while True:
            command, descriptors, _, _ = socket.recv_fds(self._control.socket, 1, 1)
            if command == START:
                for module in self._control.receive():
                    importlib.import_module(module)
                # Otherwise each child's first collection would copy every imported page.
                gc.freeze()
                self._control.send(self._start(socket.socket(fileno=descriptors[0])))
            elif command == POLL:
                self._control.send(self._wait(os.WNOHANG))
            elif command == END:
                self._control.send(self._end())
            else:
                return

    def _start(self, connection: socket.socket) -> int:
        self._status = None
        if not self._forks:
            self._spawned = launch(child.__name__, connection)
            self._pid = self._spawned.pid
            return self._pid
        with connection:
            self._pid = os.fork()
            if self._pid == 0:
                os.setsid()
                self._control.close()
                child.serve(Channel(connection))
        return self._pid

    def _wait(self, options: int) -> int | None:
        if self._status is None:
            pid, status = os.waitpid(self._pid, options)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def _end(self) -> int | None:
        strays = [] if self._adopts else family.descendants(self._pid)
        if self._wait(os.WNOHANG) is None:
            os.kill(self._pid, signal.SIGKILL)
        family.kill_group(self._pid)
        family.kill(strays)
        status = self._wait(0)
        if self._spawned:
            self._spawned.returncode = status
        # Listing processes is slow, so do it only when a child is left.
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-1, os.WNOHANG)
                if not (left := set(family.descendants()) - self._started_by_imports):
                    break
                family.kill(left)
        return status


def main() -> None:
    control = Channel.inherited()
    adopts = family.adopt_orphans()
    try:
        site, factory = control.receive()
        sys.path[:] = site.import_path
        reseed(0)
        try:
            control.send((defining_files(factory, site.root), None))
        except InputError as error:
            control.send(([], str(error)))
            return
        _Nursery(control, adopts).serve()
    finally:
        # The job has gone, or is done with this system.
        family.kill(family.descendants())
        os._exit(0)
