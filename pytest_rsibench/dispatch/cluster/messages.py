"""The messages between the main process and a dask worker about one piece of work.

Dask restarts a task when its worker dies, so each start has its own id, `task_run`. The worker
sends `Hello` and gets `NeededFiles`. It names those that it lacks in `WantFiles`, and fetches them
with `WantPieces`. It fetches a version's files in the same way. As results appear, it names its new
files in an `Offer`, sends in `Pieces` those that the controller lacks, and then sends the `Lines`
that refer to them. It ends with `Done`. Under a cap, it sends `MayCall` before each call, and gets
the reason for a refusal, or None.
"""

import pickle
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Any

from pytest_rsibench.dispatch.cluster.transfer import Piece
from pytest_rsibench.plan.limits import Caps

if TYPE_CHECKING:
    from distributed import Client

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1


@dataclass(frozen=True)
class Hello:
    task_run: str


@dataclass(frozen=True)
class NeededFiles:
    files: tuple[Path, ...]
    """What the work needs, relative to the store."""


@dataclass(frozen=True)
class WantProject:
    task_run: str


@dataclass(frozen=True)
class WantFiles:
    """The answer is the first pieces of these files."""

    task_run: str
    files: tuple[Path, ...]
    """A file of the store has a path relative to it. A version's file has an absolute one."""


@dataclass(frozen=True)
class WantPieces:
    """The answer is the next pieces of the files that were wanted."""

    task_run: str


@dataclass(frozen=True)
class Offer:
    """The answer is `Lacking`."""

    task_run: str
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Lacking:
    to_send: tuple[Path, ...]
    to_offer_again: tuple[Path, ...]
    """Another task is sending these, and may yet fail."""


@dataclass(frozen=True)
class Pieces:
    """The answer is None, once they are written."""

    task_run: str
    pieces: list[Piece]


@dataclass(frozen=True)
class Lines:
    task_run: str
    logs: dict[Path, bytes]
    """The new lines of each log, by its path relative to the store."""
    events: bytes


@dataclass(frozen=True)
class MayCall:
    task_run: str
    caps: Caps


@dataclass(frozen=True)
class Done:
    task_run: str
    result: object
    error: Exception | None


class Mailbox:
    """A named queue on the scheduler."""

    def __init__(self, name: str, client: "Client") -> None:
        from distributed import Queue

        self._queue: Any = Queue(name, client)  # type: ignore[no-untyped-call]
        self._arrived: deque[bytes] = deque()

    def send(self, message: object) -> None:
        self._queue.put(pickle.dumps(message, 5))

    def receive(self, check: Callable[[], None]) -> Any:
        """The next message. `check` is called whenever there is none, and raises to give up."""
        # Poll, because the scheduler logs a traceback each time a wait with a timeout expires.
        pause = _FIRST_PAUSE
        while not self.waiting():
            check()
            sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        return pickle.loads(self._arrived.popleft())

    def waiting(self) -> bool:
        if not self._arrived:
            self._arrived.extend(self._queue.get(batch=True))
        return bool(self._arrived)

    def close(self) -> None:
        self._queue.close()
