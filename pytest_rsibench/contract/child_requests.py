"""Lets the processes that a system starts use `practice` and `spend`. It is not public.

The system's process listens on a socket in its own temporary folder, and names it in the
environment. A child sends one request on each connection. The system's process makes that request
as its own, so the job still meters every call in one place.
"""

import os
import pickle
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

ADDRESS = "PYTEST_RSIBENCH_SOCKET"

handlers: dict[str, Callable[..., Any]] = {}
"""What the system's process does for each kind of request."""

_serving_pid: int | None = None


class RequestServer:
    def __init__(self, folder: Path) -> None:
        global _serving_pid
        _serving_pid = os.getpid()
        self._socket = socket.socket(socket.AF_UNIX)
        # Where it cannot start, only a system whose children make requests is affected.
        with suppress(OSError, RuntimeError):
            self._socket.bind(str(folder / "s"))
            self._socket.listen(socket.SOMAXCONN)
            threading.Thread(target=self._serve, daemon=True).start()
            os.environ[ADDRESS] = str(folder / "s")

    def close(self) -> None:
        os.environ.pop(ADDRESS, None)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                threading.Thread(target=_answer, args=[connection], daemon=True).start()


def is_child() -> bool:
    return ADDRESS in os.environ and _serving_pid != os.getpid()


def ask(kind: str, *arguments: object) -> Any:
    """What the system's process answers. It raises here what was raised there."""
    if ADDRESS not in os.environ:
        raise RuntimeError("This works only in a process that a system under test has started.")
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
        connection.connect(os.environ[ADDRESS])
        connection.sendall(pickle.dumps((kind, arguments)))
        value, error = pickle.load(reply)
    if error is not None:
        raise error
    return value


def _answer(connection: socket.socket) -> None:
    with connection, connection.makefile("rb") as request, suppress(OSError, EOFError):
        kind, arguments = pickle.load(request)
        try:
            if kind not in handlers:
                raise RuntimeError(f"{kind} cannot be used here. It works in the command `modify`.")
            reply = pickle.dumps((handlers[kind](*arguments), None))
        except Exception as error:
            reply = pickle.dumps((None, error))
        connection.sendall(reply)
