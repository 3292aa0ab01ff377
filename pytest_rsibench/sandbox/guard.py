"""Watches what the system does with files, the network and subprocesses, with Python audit hooks.

`sandbox.child` installs both hooks in the system's process.

`Guard` blocks what is forbidden. It stops accidents and shortcuts, and is no security boundary:
native code and other programs raise no audit events. `sandbox.hidden_answers` hides the suite's
files from those.

`MissedFiles` notices when the system looks for a file of the project by a relative path. The system
runs in `workdir`, so such a path leads nowhere, though it works in plain Python. The system may
well swallow the error.
"""

import os
import shlex
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.writable_paths import CACHE_FOLDERS, is_allowed, unrotated
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.sandbox.messages import Violation

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC

# For each event that alters paths: the argument index of each path, and of its dir_fd.
_WRITES: dict[str, list[tuple[int, int | None]]] = {
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.rmdir": [(0, 1)],
    "os.symlink": [(1, 2)],
    "os.truncate": [(0, None)],
    "shutil.rmtree": [(0, 1)],
}
# These act on a link itself, not on the file that it points to.
_ON_LINKS = {"os.remove", "os.rename", "os.symlink"}
_FORBIDDEN = {
    "network": {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
    | {"socket.gethostbyaddr", "socket.getnameinfo", "socket.sendmsg"},
    "subprocess": {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
    | {"subprocess.Popen"},
}

_READS = {"open", "os.listdir", "os.scandir"}


class Guard:
    def __init__(self, limits: Limits, root: Path, report: Callable[[Violation], None]) -> None:
        """`root` is the directory that the run started in, to which flags are relative."""
        self._limits, self._root = limits, root.resolve()
        self._report = report
        self._forbidden = {event: kind for kind in limits.forbid for event in _FORBIDDEN[kind]}

    def install(self) -> None:
        watched = {"open", *_WRITES, *self._forbidden}

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in watched and (violation := self._violation(event, args)):
                self._report(violation)
                raise PermissionError(f"pytest-rsibench refused this: {violation.message}")

        sys.addaudithook(hook)
        if "subprocess" in self._limits.forbid:
            _audit_multiprocessing()

    def _violation(self, event: str, args: tuple[Any, ...]) -> Violation | None:
        if event in self._forbidden:
            if getattr(args[0] if args else None, "family", None) == socket.AF_UNIX:
                return None
            return Violation(f"{event} is forbidden by --rsi-forbid={self._forbidden[event]}")
        if event == "open":
            path = _resolve(args[0])
            if path in self._limits.secret:
                return Violation(f"opened {path}, the suite's data file")
            return self._write(path) if args[2] & WRITE_FLAGS else None
        for at, folder in _WRITES[event]:
            # A path that is relative to a dir_fd cannot be resolved portably, so it is let through.
            if folder is None or args[folder] in (None, -1):
                path = _resolve(args[at], follow=event not in _ON_LINKS)
                harmless = event == "os.mkdir" and path is not None and path.exists()
                if not harmless and (violation := self._write(path)):
                    return violation
        return None

    def _write(self, path: Path | None) -> Violation | None:
        if path is None or not is_refused(path, self._limits):
            return None
        log = unrotated(path)
        place = os.path.relpath(log if log.is_file() else path, self._root)
        remedy = f"Write in workdir, or pass --rsi-allow-write={shlex.quote(place)}"
        return Violation(f"wrote to {path}. {remedy}", writable=place)


def is_refused(path: Path, limits: Limits) -> bool:
    """Whether the guard refuses a write to this resolved path."""
    if is_allowed(path, limits.writable):
        return False
    for root in limits.protected:
        if path.is_relative_to(root) and CACHE_FOLDERS.isdisjoint(path.relative_to(root).parts):
            return True
    return False


def is_left_to_system(path: Path, limits: Limits) -> bool:
    """Whether it is in a cache's folder, or in a place that `--rsi-allow-write` names."""
    target = Path(os.path.realpath(path))
    if is_allowed(target, limits.writable):
        return True
    is_protected = any(map(target.is_relative_to, limits.protected))
    return is_protected and not is_refused(target, limits)


def _resolve(name: Any, follow: bool = True) -> Path | None:
    with suppress(TypeError, ValueError, OSError):
        path = Path(os.fsdecode(name))
        return path.resolve() if follow else path.parent.resolve() / path.name
    return None


def _audit_multiprocessing() -> None:
    """Make multiprocessing raise an audit event when it starts a process, which it does not do."""
    from multiprocessing import util

    def spawn(path: str, *_: object) -> int:
        sys.audit("os.spawn", path)
        raise AssertionError("the guard refuses every os.spawn")

    util.spawnv_passfds = spawn  # type: ignore[assignment]


class MissedFiles:
    """Gives advice on the files of the project that the system looked for in `workdir`."""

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
        if event not in _READS:
            return
        if event == "open" and not _is_plain_read(*args):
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
