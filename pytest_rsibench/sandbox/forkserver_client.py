"""The job's end of a forkserver: where fresh processes come from."""

import os
import socket
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.seeding import numpy_modules
from pytest_rsibench.sandbox import forkserver, process_tree
from pytest_rsibench.sandbox.channel import COMMAND_BYTES, Channel, launch
from pytest_rsibench.sandbox.fork import Fork
from pytest_rsibench.sandbox.messages import Bell
from pytest_rsibench.sandbox.output import OutputTail
from pytest_rsibench.sandbox.system_host import SystemHost


class Setup(NamedTuple):
    limits: Limits
    host_type: type[SystemHost]
    workdir: Path | None
    """None for a scratch one."""


@dataclass
class Child:
    """A process that has not yet called the factory."""

    setup: Setup
    channel: Channel
    scratch: Path
    pid: int | None = None


class ForkServerClient:
    """It starts at once, and imports nothing of the user's until `load`.

    A process that is `pristine`, with no thread and nothing of a suite, can be copied to make it.
    """

    def __init__(self, context: ImportContext, *, pristine: bool = False) -> None:
        self._site = context
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        self.bell = bell = Bell()
        self._process: Fork | subprocess.Popen[bytes]
        if pristine and not process_tree.portable():
            with theirs:
                keep = theirs.fileno(), bell.rope
                self._process = Fork(lambda: forkserver.run(Channel(theirs)), writing, keep)
        else:
            options = {"stdout": writing, "stderr": writing, "cwd": context.root}
            self._process = launch(forkserver.__name__, theirs, bell.rope, **options)
        os.close(writing)
        os.close(bell.rope)
        self.output = OutputTail(reading)
        self._control = Channel(ours)
        self._spare: Child | None = None

    def load(self, factory: str) -> None:
        self._factory = factory
        try:
            self._control.send((self._site, factory, self.bell.rope))
            self.files, self.forks, problem = self._control.receive()
        except (EOFError, ConnectionError):
            death = process_tree.cause_of_death(self._process.wait())
            problem = f"{factory}: the process that imported it {death}.\n{self.output.take()}"
        if problem:
            self._control.close()
            self._process.wait()
            raise InputError(problem.rstrip())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def take_child(self, setup: Setup) -> Child:
        """A fresh process. It has no id if it failed to start."""
        spare, self._spare = self._spare, None
        if spare and spare.setup != setup:
            self._send(f"reap {self._identified(spare).pid}")
            spare.channel.close()
            spare = None
        child = self._identified(spare or self._order(setup))
        return child if self.alive else replace(child, pid=None)

    def prepare(self, setup: Setup) -> None:
        """Have the next child get ready while this one works, unless that means importing."""
        if self.forks and self._spare is None:
            self._spare = self._order(setup)

    def poll(self, pid: int) -> int | None:
        """The child's exit status, if it has one."""
        return self._ask(f"poll {pid}")

    def end(self, pid: int) -> int | None:
        """End the child and its descendants, and return its exit status."""
        return self._ask(f"end {pid}")

    def reap(self, pid: int) -> None:
        """Clear up, in the background, after a child that is leaving and started nothing."""
        self._send(f"reap {pid}")

    def _order(self, setup: Setup) -> Child:
        limits, host_type, workdir = setup
        ours, theirs = socket.socketpair()
        with theirs:
            self._send(" ".join(["start", *host_type.modules, *numpy_modules()]), theirs.fileno())
        scratch = Path(tempfile.mkdtemp()).resolve()
        if workdir is None:
            (workdir := scratch / "workdir").mkdir()
        limits = replace(limits, writable=(*limits.writable, scratch))
        channel = Channel(ours)
        with suppress(ConnectionError):
            channel.send((self._site, limits, self._factory, host_type, workdir, scratch))
        return Child(setup, channel, scratch)

    def _identified(self, child: Child) -> Child:
        """Read the reply to the child's order, if that has not been done."""
        child.pid = self._reply() if child.pid is None else child.pid
        return child

    def _ask(self, command: str) -> int | None:
        if self._spare:
            self._identified(self._spare)
        self._send(command)
        return self._reply()

    def _send(self, command: str, *descriptors: int) -> None:
        with suppress(ConnectionError):
            line = command.encode().ljust(COMMAND_BYTES)
            if descriptors:
                socket.send_fds(self._control.socket, [line], descriptors)
            else:
                self._control.socket.sendall(line)

    def _reply(self) -> int | None:
        try:
            reply: int | None = self._control.receive()
        except EOFError:
            self._process.kill()
            return self._process.wait()
        return reply
