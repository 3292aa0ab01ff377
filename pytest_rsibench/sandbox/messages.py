"""Several calls in one message, so that quick ones do not each wake the job.

Switching between processes can cost more than a quick call does. So the job dozes through a round,
until the child rings. Each result is still sent at once, and outlasts a crash in the next call.
"""

import os
import select
import time
import weakref
from contextlib import suppress
from typing import NamedTuple

SLICE = 0.05
"""Seconds after which a round starts no more calls. This bounds the work that is not yet stored."""

NUDGE = b"\0"
"""A ring that ends no round."""


class Call(NamedTuple):
    method: str
    args: tuple[object, ...] = ()
    allows_requests: bool = False
    """Whether the system may ask the job for things during it."""


class Bell:
    """The job's end of a pipe that every child of one forkserver can write to."""

    def __init__(self) -> None:
        self._listening, self.rope = os.pipe()
        weakref.finalize(self, os.close, self._listening)
        os.set_blocking(self.rope, False)
        self._poller = select.poll()
        self._poller.register(self._listening, select.POLLIN)
        self._rounds = 0

    def next_tone(self) -> bytes:
        """Tells a round's ring from a late one of an earlier round."""
        self._rounds += 1
        return bytes([1 + self._rounds % 255])

    def doze(self, tone: bytes, until: float) -> bool:
        """Sleep until any ring, and say whether the round is still to be dozed through."""
        if not self._poller.poll(max(until - time.monotonic(), 0) * 1000):
            return False
        return bool(heard := os.read(self._listening, 4096)) and tone not in heard


def ring(rope: int | None, tone: bytes | None) -> None:
    """Wake the job, if it gave the round a tone to doze for."""
    if rope is not None and tone is not None:
        with suppress(OSError):  # It wakes by itself, only later.
            os.write(rope, tone)
