"""Notices when the system looks for a file of the project by a relative path.

`sandbox.child` installs it in the system's process. That runs in `workdir`, so such a path leads
nowhere, though it works in plain Python. The system may well swallow the error.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.notices import notify

_READS = {"open", "os.listdir", "os.scandir"}


class MissedFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._reported: set[str] = set()
        self.latest: str | None = None
        """The advice on the last file that was missed, until the caller clears it."""

    def install(self) -> None:
        sys.addaudithook(self._watch)

    def advice(self, name: object) -> str | None:
        """What to tell the user, if this names a file that is only in the project."""
        with suppress(TypeError, ValueError, OSError):
            path = Path(os.fsdecode(name))  # type: ignore[arg-type]
            if not path.is_absolute() and not path.exists() and (self._root / path).exists():
                return printable(
                    f"{path} is in the project, but the system runs in its own workdir. Reach the "
                    f"file from its module, as in Path(__file__).parent / {str(path)!r}."
                )
        return None

    def _watch(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _READS or (event == "open" and not _is_plain_read(*args)):
            return
        advice = self.advice(args[0])
        if advice:
            self.latest = advice
            if advice not in self._reported:
                self._reported.add(advice)
                notify("project-file", advice)


def _is_plain_read(name: object, mode: str | None, flags: int) -> bool:
    """`os.open` has no mode, and its path may be relative to any folder."""
    return mode is not None and not flags & os.O_CREAT
