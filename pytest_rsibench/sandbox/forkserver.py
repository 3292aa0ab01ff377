"""The fork server: it imports the system once, and forks a child for each trial and exam.

A job starts one for each factory, and sends it commands through `ForkServerClient`. It never sees
a task, so no child can inherit one. If the system cannot be forked, the server that imported it
ends. One that imports nothing takes its place, so that no idle copy of a model fills the memory.
"""

import gc
import importlib
import os
import signal
import socket
import subprocess
from contextlib import suppress
from typing import NoReturn

from pytest_rsibench.common.processes import kill_group, launch
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.seeding import numpy_modules, reseed
from pytest_rsibench.sandbox import child, process_tree
from pytest_rsibench.sandbox.channel import COMMAND_BYTES, Channel
from pytest_rsibench.sandbox.opened_files import WATCHER


class ForkServer:
    """Has one child at a time. For several at once, a job asks it for copies of itself."""

    def __init__(self, control: Channel, adopts_orphans: bool, forks: bool) -> None:
        self._control, self._adopts_orphans, self.forks = control, adopts_orphans, forks
        self._started_by_imports = {process.pid for process in process_tree.descendants()}
        self._pid = 0
        self._status: int | None = None
        self._spawned: subprocess.Popen[bytes] | None = None

    def serve(self) -> None:
        while True:
            line, descriptors, _, _ = socket.recv_fds(self._control.socket, COMMAND_BYTES, 2)
            match line.decode().split():
                case ["start", *modules]:
                    self._control.send(self._start(socket.socket(fileno=descriptors[0]), modules))
                case ["copy"]:
                    self._control.send(self._copy(*descriptors))
                case ["poll"]:
                    self._control.send(self._wait(os.WNOHANG))
                case ["end"]:
                    self._control.send(self._end())
                case ["end", "later"]:
                    self._control.send(None)
                    self._end()
                case _:
                    return

    def _copy(self, control: int, output: int) -> int:
        """Start another server that has the system imported already, and return its id.

        It must not descend from this one, which ends all that its child leaves behind. So a process
        in between starts it and leaves, and the job adopts it.
        """
        ours, theirs = socket.socketpair()
        process_tree.adopt_orphans(False)
        between = os.fork()
        if between == 0:
            if os.fork() == 0:
                os.setsid()
                self._control.close()
                os.dup2(output, 1)
                os.dup2(output, 2)
                os.close(output)
                Channel(theirs).send(os.getpid())
                theirs.close()
                ours.close()
                _serve_as_copy(Channel(socket.socket(fileno=control)))
            os._exit(0)
        os.waitpid(between, 0)
        process_tree.adopt_orphans()
        for descriptor in (control, output, theirs.detach()):
            os.close(descriptor)
        with ours:
            pid: int = Channel(ours).receive()
        return pid

    def _start(self, connection: socket.socket, modules: list[str]) -> int:
        if self.forks:
            self._pid = self._fork(connection, modules)
        else:
            self._spawned = launch(child.__name__, connection)
            self._pid = self._spawned.pid
        self._status = None
        return self._pid

    def _fork(self, connection: socket.socket, modules: list[str]) -> int:
        for module in (*modules, *numpy_modules()):
            importlib.import_module(module)
        gc.freeze()  # Otherwise each child's first collection would copy every imported page.
        with connection:
            if (pid := os.fork()) == 0:
                os.setsid()
                self._control.close()
                child.main(Channel(connection))
        return pid

    def _wait(self, options: int) -> int | None:
        if self._status is None:
            done, status = os.waitpid(self._pid, options)
            self._status = os.waitstatus_to_exitcode(status) if done else None
        return self._status

    def _end(self) -> int | None:
        """End the child and all that descends from it, and return the child's exit status."""
        # Without adoption, its descendants can be found only while it lives.
        descendants = [] if self._adopts_orphans else process_tree.descendants(self._pid)
        kill_group(self._pid)
        if self._wait(os.WNOHANG) is None:
            os.kill(self._pid, signal.SIGKILL)
        status = self._wait(0)
        if self._spawned:
            self._spawned.returncode = status
        process_tree.kill(descendants)
        spared = set(self._started_by_imports)
        while left := [
            process for process in process_tree.descendants() if process.pid not in spared
        ]:
            process_tree.kill(left)
            for process in left:
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, 0)
            # One that another process must reap would be listed for ever.
            spared.update(process.pid for process in left)
        return status


def _serve_as_copy(control: Channel) -> NoReturn:
    try:
        ForkServer(control, process_tree.adopt_orphans(), forks=True).serve()
    finally:
        _leave()


def _leave() -> NoReturn:
    """The job has gone, or is done with this system."""
    process_tree.kill(process_tree.descendants())
    os._exit(0)


def main() -> None:
    control, adopts_orphans = Channel.inherited(), process_tree.adopt_orphans()
    try:
        context, factory = control.receive()
        context.enter()
        if factory is None:
            control.send(None)
            ForkServer(control, adopts_orphans, forks=False).serve()
            return
        reseed(0)
        WATCHER.watch()
        try:
            files = factory.files(context.root)
        except InputError as error:
            control.send(([], False, str(error)))
            return
        # A fork keeps only the calling thread. If the system's module started others, each child
        # has to be a new interpreter.
        forks = not process_tree.portable() and not process_tree.has_other_threads()
        control.send((files, forks, None))
        if forks:
            ForkServer(control, adopts_orphans, forks=True).serve()
    finally:
        _leave()
