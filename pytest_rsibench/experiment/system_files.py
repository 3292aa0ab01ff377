"""Decides which files are the system's, and finds those that changed in a run or since it.

They are the source that the system imports, the project's files that it opens only for reading, and
those that a command names. The event log holds each one's hash from every time that it was opened.
So an edit is known even if it was undone, or the run was killed. It runs in the main process.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pytest_rsibench.common.failures import printable
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.plan.source_hashes import hash_opened_file, is_own, is_plugins
from pytest_rsibench.sandbox.guard import is_left_to_system
from pytest_rsibench.store.events import OpenedFiles

_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
_SQLITE_HEADER = b"SQLite format 3\0"


class SystemFiles:
    """`opened` is what the system is known to have opened, and `of_suite` the suite's files."""

    def __init__(self, request: Request, opened: OpenedFiles, of_suite: Collection[str]) -> None:
        self._request, self._opened, self._of_suite = request, opened, of_suite
        self._root = request.context.root.resolve()
        self._written = {path.resolve() for path in opened.written}
        self._projects = (request.context.root, self._root, *request.limits.protected)
        trees = [version.tree for version in request.kind.every_version if version.tree]
        self._not_the_systems = (
            *request.limits.private,
            *(tree.copy for tree in trees),  # They are made anew for each run.
            *request.outputs.values(),
        )

    def counts_as_source(self, name: str | Path) -> bool:
        """Whether an imported file must stay as it is, which one that the system writes need not.

        Leave to write anywhere in the project says nothing about any one module. Those modules
        count unless the system is seen to write them.
        """
        path = self._root / name
        if path.resolve() in self._written:
            return False
        limits = self._request.limits
        places = [place for place in limits.writable if not self._root.is_relative_to(place)]
        return not any(map(path.resolve().is_relative_to, places))

    def read(self) -> dict[Path, list[str]]:
        """The files that the system read and that count, each with every hash that it has had."""
        return {path: found for path, found in self._opened.read.items() if self._counts(path)}

    def own_writes(self) -> set[Path]:
        """The resolved paths that it was seen to write, such as a log that it opens at import.

        A database is left out, since a connection that can write does not show that it did.
        """
        return {path for path in self._written if not _is_database(path)}

    def changed_in_run(self) -> list[Path]:
        return [path for path, hashes in self.read().items() if len(hashes) > 1]

    def changed_since(self) -> list[Path]:
        """The files that now differ from what the system read at any time."""
        return [path for path, hashes in self.read().items() if hashes != [hash_opened_file(path)]]

    def names(self, paths: Iterable[str | Path]) -> list[str]:
        """The paths as a message gives them: in order, and from the project if they are in it."""
        return sorted({portable(path, self._request.context.root) for path in paths})

    def _counts(self, path: Path) -> bool:
        target = path.resolve()
        if target in self._written or str(target) in self._of_suite:
            return False
        if is_plugins(target) or not is_own(path) or path.name.endswith(_SQLITE_SIDE_FILES):
            return False
        if any(map(target.is_relative_to, self._not_the_systems)):
            return False
        projects = [folder for folder in self._projects if path.is_relative_to(folder)]
        if not projects or _is_of_environment(path, projects[0]):
            return False
        if path.suffix == ".py":
            return self.counts_as_source(path)
        return not is_left_to_system(path, self._request.limits)


def portable(path: str | Path, root: Path) -> str:
    """A name for the file that stays the same if the project is moved."""
    is_inside = Path(path).is_relative_to(root)
    return printable(os.path.relpath(path, root) if is_inside else str(path))


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def _is_of_environment(path: Path, project: Path) -> bool:
    """Whether it is installed, or holds keys. A key that ran out is replaced before a resume."""
    if path.name == ".env" or path.name.startswith(".env."):
        return True
    for folder in path.relative_to(project).parents[:-1]:
        is_virtual_environment = (project / folder / "pyvenv.cfg").exists()
        if is_virtual_environment or folder.name == "node_modules" or folder.suffix == ".egg-info":
            return True
    return False
