"""The exceptions that leave a check with nothing to measure, and tracebacks to show to users.

Used in every process, wherever an error in the user's code is caught and reported.
"""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pytest_rsibench.common.secrets import without_secrets

_PACKAGE = Path(__file__).parents[1]
_STAGES = (
    "trials",
    "self_reported",
    "contract",
    "common",
    "checkup",
    "tables",
    "plan",
    "store",
    "problems",
    "sandbox",
    "job",
    "dispatch",
)
_MACHINERY = tuple(str(_PACKAGE / stage) for stage in _STAGES)
_LONGEST = 4000

StoppedBy = Literal["outage", "cap"]


class Unmeasurable(Exception):
    """The factory or the suite is broken, or the system never worked."""


class BrokenSuite(Unmeasurable):
    """The suite's own code failed, which is never charged to the system."""

    def __str__(self) -> str:
        return f"The suite is broken: {super().__str__()}"


class RunStopped(Unmeasurable):
    """The whole run stops, and can be resumed. Code that catches Unmeasurable lets this pass."""

    stopped_by: StoppedBy | None = None
    """What the record names as having stopped the run. If it is set, the run gives no verdict."""


class StoreFailure(RunStopped):
    """Results cannot be written to disk."""


class LastingOutage(RunStopped):
    """A service stayed unavailable for longer than a call may be tried again."""

    stopped_by = "outage"

    def __init__(self, message: str, cause: str = "", denied: bool = False) -> None:
        super().__init__(message)
        self.cause, self.denied = cause, denied
        """The service's own error, and whether that says that access was refused."""


class CapReached(RunStopped):
    """A call may not start, because the run has spent `--rsi-max-usd` or `--rsi-max-tokens`."""

    stopped_by = "cap"


def headline(error: BaseException) -> str:
    """An exception's type and text."""
    try:
        text = str(error)
    except Exception:
        text = ""
    name = type(error).__name__
    return printable(f"{name}: {without_secrets(text)[:500]}" if text else name)


def without_ids(message: str) -> str:
    """The start of an error's text, without the numbers that differ from one call to the next."""
    return re.sub(r"\w*\d\w*", "", message)[:100]


def users_traceback(error: BaseException) -> str:
    """An exception's traceback, without the frames of the plugin or the import system."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((*_MACHINERY, "<frozen "))
        and Path(frame.filename).parent.name != "importlib"
    ]
    text = without_secrets("".join(summary.format())).rstrip()
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}\n[...]\n{text[-_LONGEST // 2 :]}"
    return printable(text)


def printable(text: str) -> str:
    """Escape lone surrogates, which no file or socket can carry."""
    return text.encode(errors="backslashreplace").decode()


class NoScore(Exception):
    """A scorer declines to score one answer. That problem earns no gain, and the run goes on."""


class ThreadsExhausted(RunStopped):
    """The machine refused to start another thread."""


@contextmanager
def starting_threads() -> Iterator[None]:
    """Turn the machine's refusal of a thread into an error that stops the run, with the remedy."""
    try:
        yield
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        raise ThreadsExhausted(
            "The machine refused to start another thread. Lower --rsi-concurrency or --rsi-jobs, "
            "or raise its limit on processes (ulimit -u), then go on with --rsi-resume."
        ) from None
