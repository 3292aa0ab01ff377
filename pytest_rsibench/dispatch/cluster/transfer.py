"""Cuts files into messages of a bounded size, and puts them together again.

The main process and a dask worker each use both halves. A receiver asks for one message at a time,
so that files do not pile up in the memory of the scheduler.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from pytest_rsibench.store.store import PIECE, draft_in, storing

_MESSAGE = 4 * PIECE
"""Bytes. Small files share a message, since each message costs a round trip."""
_SILENCE = 30.0
"""Seconds without a piece from a sender, after which another may send its files."""


class Piece(NamedTuple):
    file: Path
    """The path by which both sides know the file."""
    data: bytes
    is_last: bool


def places_in(folder: Path, files: Iterable[Path]) -> dict[Path, Path]:
    """Where each of these files is, if a relative path starts at this folder."""
    return {file: folder / file for file in files}


def in_messages(places: Mapping[Path, Path]) -> Iterator[list[Piece]]:
    """Read each file from its place. A message is read only when it is asked for."""
    message: list[Piece] = []
    size = 0
    for file, path in places.items():
        with path.open("rb") as source:
            is_last = False
            while not is_last:
                data = source.read(PIECE)
                is_last = len(data) < PIECE
                message.append(Piece(file, data, is_last))
                size += len(data)
                if size >= _MESSAGE:
                    yield message
                    message, size = [], 0
    if message:
        yield message


class Receiver:
    """Writes one sender's pieces to disk. A file gets its name only once it is whole."""

    def __init__(self, place_of: Callable[[Path], Path]) -> None:
        self._place_of = place_of
        self._cleanup = ExitStack()
        self._draft: Path | None = None

    def write(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            path = self._place_of(piece.file)
            with storing(path):
                if self._draft is None:
                    self._draft = self._cleanup.enter_context(draft_in(path.parent))
                with self._draft.open("ab") as file:
                    file.write(piece.data)
                if piece.is_last:
                    self._draft.replace(path)
                    self.close()

    def close(self) -> None:
        """Remove the file that is not yet whole, if there is one."""
        self._cleanup.close()
        self._draft = None


class Senders:
    """Records which start of a task is sending each file. The main process's threads share one.

    Workers often make the same file at the same time, and only one of them need send it. The others
    wait for it. If its worker dies, dask may queue the task again behind one of those that wait, so
    a sender that falls silent loses its turn.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._task_runs: dict[Path, str] = {}
        self._last_heard: dict[str, float] = {}

    def assign(self, path: Path, task_run: str) -> bool:
        """Have this task send the file, unless another is sending it. Says whether it should."""
        with self._lock:
            now = time.monotonic()
            sender = self._task_runs.get(path, task_run)
            if sender != task_run and now - self._last_heard[sender] < _SILENCE:
                return False
            self._task_runs[path] = task_run
            self._last_heard[task_run] = now
            return True

    def heard_from(self, task_run: str) -> None:
        with self._lock:
            self._last_heard[task_run] = time.monotonic()

    def release(self, task_run: str) -> None:
        """Let others send what this task has not."""
        with self._lock:
            self._last_heard.pop(task_run, None)
            self._task_runs = {
                path: sender for path, sender in self._task_runs.items() if sender != task_run
            }
