"""The job's end of a nursery: where fresh processes come from."""

import os
import socket
from contextlib import suppress

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.trials.process import family
from pytest_rsibench.trials.process.channel import COMMAND_BYTES, Channel, launch
from pytest_rsibench.trials.process.limits import Site
from pytest_rsibench.trials.process.output import OutputTail


class Nursery:
    def __init__(self, site: Site, factory: str) -> None:
        self.site, self.factory = site, factory
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        self._process = launch(
            f"{__package__}.nursery", theirs, stdout=writing, stderr=writing, cwd=site.root
        )
        os.close(writing)
        self.output = OutputTail(reading)
        self._control = Channel(ours)
        self._spare: Channel | None = None
        self._spare_pid: int | None = None
        try:
            self._control.send((site, factory))
            self.files, self.forks, problem = self._control.receive()
        except (EOFError, ConnectionError):
            death = family.cause_of_death(self._process.wait())
            problem = f"{factory}: the process that imported it {death}.\n{self.output.take()}"
        if problem:
            self._control.close()
            self._process.wait()
            raise InputError(problem.rstrip())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def take_child(self, modules: tuple[str, ...]) -> tuple[int | None, Channel]:
        """A fresh process: its id, unless it failed to start, and the line to it."""
        channel = self._spare or self._order(modules)
        pid = self._spare_pid or self._reply()
        # The next is forked while this one works. A spawned one would repeat the imports.
        self._spare, self._spare_pid = self._order(modules) if self.forks else None, None
        return pid if self.alive else None, channel

    def poll(self, pid: int) -> int | None:
        """The child's exit status, if it has one."""
        return self._ask(f"poll {pid}")

    def end(self, pid: int) -> int | None:
        """End the child and its descendants, and return its exit status."""
        return self._ask(f"end {pid}")

    def reap(self, pid: int) -> None:
        """Clear up, in the background, after a child that is leaving and started nothing."""
        self._send(f"reap {pid}")

    def _order(self, modules: tuple[str, ...]) -> Channel:
        ours, theirs = socket.socketpair()
        with theirs:
            self._send(f"start {' '.join(modules)}", theirs.fileno())
        return Channel(ours)

    def _ask(self, command: str) -> int | None:
        if self._spare and not self._spare_pid:
            self._spare_pid = self._reply()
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
