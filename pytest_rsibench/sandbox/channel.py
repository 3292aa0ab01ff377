"""Sends pickled messages over a socket: from the main process to a job, and on to a system.

It replaces multiprocessing's Connection, which builds a selector for every timed wait, costing more
than the round trip itself, and blocks forever if only half a message arrives.
"""

import pickle
import select
import socket
import struct
import threading
from collections import deque
from typing import Any, Self

from pytest_rsibench.common.processes import inherited_descriptor

COMMAND_BYTES = 256
"""Fork server commands have a fixed size, so that one read gets a command and its descriptor."""

_HEADER = struct.Struct("!Q")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        connection.set_inheritable(False)
        self.socket = connection
        self._inbox: deque[Any] = deque()
        self._buffer = bytearray()
        self._sending = threading.RLock()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    @classmethod
    def inherited(cls) -> Self:
        """The channel of a process that `launch` started."""
        return cls(socket.socket(fileno=inherited_descriptor()))

    def send(self, message: object) -> None:
        data = pickle.dumps(message, 5)
        with self._sending:
            self.socket.sendall(_HEADER.pack(len(data)) + data)

    @property
    def readable(self) -> bool:
        return bool(self._inbox or self._poller.poll(0))

    def receive(self, timeout: float | None = None) -> Any:
        """The next message. Raises EOFError if the other side has gone, or TimeoutError."""
        while not self._inbox:
            if timeout is not None and not self._poller.poll(timeout * 1000):
                raise TimeoutError
            try:
                chunk = self.socket.recv(1 << 16)
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise EOFError
            self._buffer += chunk
            self._unpack()
        return self._inbox.popleft()

    def _unpack(self) -> None:
        buffer = self._buffer
        while len(buffer) >= _HEADER.size:
            end = _HEADER.size + _HEADER.unpack_from(buffer)[0]
            if len(buffer) < end:
                return
            data = buffer[_HEADER.size : end]
            del buffer[:end]
            self._inbox.append(pickle.loads(data))

    def close(self) -> None:
        self.socket.close()
