"""Reports which files of the project the system opens, so that an edit to one is noticed.

It is an audit hook in the system's process. The fork server starts it before it imports the system,
and each child reports what that import opened along with its own. The job hashes the files, and
`experiment.system_files` compares the hashes. Native code and other programs raise no audit events,
so what they open is not seen.
"""

import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pytest_rsibench.common.named_files import NAMED_FILE
from pytest_rsibench.common.notices import NoticeKind, notify
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.source_hashes import LIBRARY_FOLDERS, stamp_of
from pytest_rsibench.sandbox.guard import WRITE_FLAGS, is_left_to_system, is_refused

_EVENTS = {"open", "os.remove", "os.rename", "sqlite3.connect", NAMED_FILE}
_PATH_ONLY = getattr(os, "O_PATH", 0)
"""Such an open reads nothing. Setting up Landlock makes one for every file of the project."""


class _Watcher:
    def __init__(self) -> None:
        self._is_installed = False
        self._early: dict[tuple[NoticeKind, str], None] = {}
        """What was opened before there was a job to tell."""
        self._limits: Limits | None = None
        self._folders: tuple[str, ...] = ()
        self._pid = 0
        self._is_of_interest: dict[str, bool] = {}
        self._reported: dict[tuple[NoticeKind, str], object] = {}

    def watch(self) -> None:
        """Note the files that are opened from now on. A second call does nothing."""
        if not self._is_installed:
            self._is_installed = True
            sys.addaudithook(self._hook)

    def read_at_import(self) -> list[Path]:
        """The files, other than libraries, that were read before `report` was called."""
        return [Path(path) for kind, path in self._early if kind == "file-read"]

    def report(self, root: Path, limits: Limits) -> None:
        """Send a notice for each file of the project that has been opened, and for later ones."""
        folders = (root, root.resolve(), *limits.protected)
        self._folders = tuple(os.path.join(folder, "") for folder in folders)  # noqa: PTH118
        self._pid, self._limits = os.getpid(), limits
        for kind, path in list(self._early):
            self._note(kind, path, is_guarded=False)

    def _hook(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        # The arguments are the system's, and may be a descriptor or no path at all.
        with suppress(TypeError, ValueError, OSError):
            if event == "open" and args[2] & _PATH_ONLY:
                return
            if event == "open" and args[2] & WRITE_FLAGS:
                self._note("file-written", args[0])
            elif event in ("open", NAMED_FILE):
                self._note("file-read", _source_of(os.fsdecode(args[0])))
            elif event == "sqlite3.connect":
                self._note(*_use_of_database(os.fsdecode(args[0])), is_guarded=False)
            elif event == "os.remove":
                self._note("file-written", args[0])
            else:
                self._note("file-written", args[0])
                self._note("file-written", args[1])

    def _note(self, kind: NoticeKind, name: Any, is_guarded: bool = True) -> None:
        path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
        if path.startswith(LIBRARY_FOLDERS) or "/site-packages/" in path:
            return
        limits = self._limits
        if limits is None:
            self._early[kind, path] = None
            return
        # If the system has forked, two processes that wrote to one socket would garble it.
        if not path.startswith(self._folders) or os.getpid() != self._pid:
            return
        if path not in self._is_of_interest:
            self._is_of_interest[path] = _is_of_interest(Path(path), limits)
        if not self._is_of_interest[path]:
            return
        if kind == "file-written" and is_guarded and is_refused(Path(path).resolve(), limits):
            return
        # A file is reported again only if it may have changed since it was last read.
        stamp = stamp_of(path) if kind == "file-read" else None
        if (kind, path) not in self._reported or self._reported[kind, path] != stamp:
            self._reported[kind, path] = stamp
            notify(kind, path)


def _is_of_interest(path: Path, limits: Limits) -> bool:
    """A module may count even where the system can write: see `SystemFiles.counts_as_source`."""
    if limits.scratch and path.resolve().is_relative_to(limits.scratch):
        return False
    return path.suffix == ".py" or not is_left_to_system(path, limits)


def _source_of(name: str) -> str:
    """An import that finds bytecode never opens the module's source, which is what users edit."""
    if name.endswith(".pyc"):
        with suppress(ValueError):
            return importlib.util.source_from_cache(name)
    return name


def _use_of_database(name: str) -> tuple[NoticeKind, str]:
    """SQLite's own writes are not seen, so any connection that can write counts as a write."""
    if not name.startswith("file:"):
        return "file-written", name
    uri = urlsplit(name)
    options = parse_qs(uri.query)
    if options.get("mode") == ["ro"] or options.get("immutable") == ["1"]:
        return "file-read", unquote(uri.path)
    return "file-written", unquote(uri.path)


WATCHER = _Watcher()
"""An audit hook cannot be removed, so a process has one watcher, which its forks inherit."""
