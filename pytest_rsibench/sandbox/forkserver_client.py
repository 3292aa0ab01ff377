"""The job's handle on a fork server, from which it gets a fresh process for a system."""

import copy
import os
import socket
import subprocess
import threading
from contextlib import suppress

import psutil

from pytest_rsibench.common.processes import launch
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.limits import ImportContext
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.seeding import numpy_modules
from pytest_rsibench.sandbox import forkserver, process_tree
from pytest_rsibench.sandbox.channel import COMMAND_BYTES, Channel
from pytest_rsibench.sandbox.output import OutputTail


class ForkServerClient:
    """Starts a fork server for one factory. Raises InputError if that cannot be imported."""

    def __init__(self, context: ImportContext, factory: Reference) -> None:
        self.context, self.factory = context, factory
        self._process: subprocess.Popen[bytes] | _Adopted
        self._launch()
        try:
            self._control.send((context, factory))
            self.files, self.forks, problem = self._control.receive()
        except (EOFError, ConnectionError):
            death = process_tree.cause_of_death(self._process.wait())
            problem = f"{factory}: the process that imported it {death}.\n{self.output.take()}"
        if problem:
            self.close()
            raise InputError(problem.rstrip())
        if not self.forks:
            self.close()
            self._launch_without_import()

    def another(self) -> "ForkServerClient":
        """A second server for the same factory, which does not import the system again."""
        other = copy.copy(self)
        if not self.forks:
            other._launch_without_import()
            return other
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        with theirs:
            pid = self._ask("copy", theirs.fileno(), writing)
        os.close(writing)
        if pid is None or not self.alive:
            ours.close()
            os.close(reading)
            return ForkServerClient(self.context, self.factory)
        other._connect(_Adopted(pid), ours, reading)
        return other

    def close(self) -> None:
        self._control.close()
        self._process.wait()

    def _launch(self) -> None:
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        process = launch(
            forkserver.__name__, theirs, stdout=writing, stderr=writing, cwd=self.context.root
        )
        os.close(writing)
        self._connect(process, ours, reading)

    def _launch_without_import(self) -> None:
        self._launch()
        self._control.send((self.context, None))
        # The server reads that message through a buffer, which would swallow an early command.
        self._control.receive()

    def _connect(
        self, process: "subprocess.Popen[bytes] | _Adopted", control: socket.socket, output: int
    ) -> None:
        self._process, self._control, self.output = process, Channel(control), OutputTail(output)
        self._asking = threading.Lock()
        self.has_child = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def start_child(self, modules: tuple[str, ...]) -> tuple[int | None, Channel]:
        """A fresh process that has `modules` imported. It has no id if it failed to start."""
        ours, theirs = socket.socketpair()
        self.has_child = True
        with theirs:
            pid = self._ask(" ".join(["start", *modules, *numpy_modules()]), theirs.fileno())
        return pid if self.alive else None, Channel(ours)

    def poll_child(self) -> int | None:
        """The child's exit status, if it has one."""
        return self._ask("poll")

    def end_child(self, wait: bool) -> int | None:
        """End the child and its descendants. With `wait`, return its exit status."""
        status = self._ask("end" if wait else "end later")
        self.has_child = False
        return status

    def _ask(self, command: str, *descriptors: int) -> int | None:
        """The server's reply or, if it has died, its own exit status."""
        with self._asking, suppress(ConnectionError, EOFError):
            line = command.encode().ljust(COMMAND_BYTES)
            if descriptors:
                socket.send_fds(self._control.socket, [line], descriptors)
            else:
                self._control.socket.sendall(line)
            reply: int | None = self._control.receive()
            return reply
        self._process.kill()
        return self._process.wait()


class _Adopted:
    """A copy of a server, which is the job's child. It has the methods of `Popen` that are used."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)

    def poll(self) -> int | None:
        with suppress(psutil.TimeoutExpired):
            return int(self._process.wait(0) or 0)
        return None

    def wait(self) -> int:
        return int(self._process.wait() or 0)

    def kill(self) -> None:
        process_tree.kill([self._process])
