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
from pytest_rsibench.plan.references import defining_files
from pytest_rsibench.plan.seeding import numpy_modules, reseed
from pytest_rsibench.sandbox import child, process_tree
from pytest_rsibench.sandbox.channel import COMMAND_BYTES, Channel, launch


class ForkServer:
    """Has one child at work, and at most one more that waits for its turn."""

    def __init__(self, control: Channel, rope: int, adopts: bool) -> None:
        self._control, self._rope, self._adopts = control, rope, adopts
        # A fork keeps only the calling thread, so a module that started others needs importing.
        self.forks = not process_tree.portable() and threading.active_count() == 1
        self._started_by_imports = {process.pid for process in process_tree.descendants()}
        self._statuses: dict[int, int | None] = {}
        self._leaving: list[int] = []
        self._spawned: dict[int, subprocess.Popen[bytes]] = {}

    def serve(self) -> None:
        while True:
            line, descriptors, _, _ = socket.recv_fds(self._control.socket, COMMAND_BYTES, 1)
            match line.decode().split():
                case ["start", *modules]:
                    self._control.send(self._start(socket.socket(fileno=descriptors[0]), modules))
                    # Waiting for an exit is slow, so it is done when nobody waits for us.
                    while self._leaving:
                        self._reap(self._leaving.pop())
                case ["poll", pid]:
                    self._control.send(self._wait(int(pid), os.WNOHANG))
                case ["end", pid]:
                    self._control.send(self._end(int(pid)))
                case ["reap", pid]:
                    self._leaving.append(int(pid))
                case _:
                    return

    def _start(self, connection: socket.socket, modules: list[str]) -> int:
        if self.forks:
            pid = self._fork(connection, modules)
        else:
            process = launch(child.__name__, connection)
            self._spawned[pid := process.pid] = process
        self._statuses[pid] = None
        return pid

    def _fork(self, connection: socket.socket, modules: list[str]) -> int:
        for module in (*modules, *numpy_modules()):
            importlib.import_module(module)
        gc.freeze()  # Otherwise each child's first collection would copy every imported page.
        with connection:
            if (pid := os.fork()) == 0:
                os.setsid()
                self._control.close()
                child.serve(Channel(connection), self._rope)
        return pid

    def _wait(self, pid: int, options: int) -> int | None:
        if self._statuses[pid] is None:
            done, status = os.waitpid(pid, options)
            self._statuses[pid] = os.waitstatus_to_exitcode(status) if done else None
        return self._statuses[pid]

    def _reap(self, pid: int) -> int | None:
        if self._wait(pid, os.WNOHANG) is None:
            os.kill(pid, signal.SIGKILL)
        process_tree.kill_group(pid)
        status = self._wait(pid, 0)
        del self._statuses[pid]
        if pid in self._spawned:
            self._spawned.pop(pid).returncode = status
        return status

    def _end(self, pid: int) -> int | None:
        """End a child and all that descends from it."""
        strays = [] if self._adopts else process_tree.descendants(pid)
        status = self._reap(pid)
        process_tree.kill(strays)
        spared = {*self._started_by_imports, *self._statuses}
        while left := [
            process for process in process_tree.descendants() if process.pid not in spared
        ]:
            process_tree.kill(left)
            for process in left:
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, 0)
            # One that something else must reap would be listed for ever.
            spared.update(process.pid for process in left)
        return status


def main() -> None:
    run(Channel.inherited())


def run(control: Channel) -> None:
    adopts = process_tree.adopt_orphans()
    try:
        context, factory, rope = control.receive()
        os.set_inheritable(rope, False)
        sys.path[:] = context.import_path
        reseed(0)
        try:
            files = defining_files(factory, context.root)
        except InputError as error:
            control.send(([], False, str(error)))
            return
        forkserver = ForkServer(control, rope, adopts)
        control.send((files, forkserver.forks, None))
        forkserver.serve()
    finally:
        # The job has gone, or is done with this system.
        process_tree.kill(process_tree.descendants())
        os._exit(0)
