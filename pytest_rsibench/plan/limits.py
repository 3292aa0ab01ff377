"""The limits on a system's process, and the context in which the user's code is imported.

`experiment` builds both in the main process. Jobs and the guard apply them.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.common import copy_imports
from pytest_rsibench.common.confinement import Confinement
from pytest_rsibench.option_table import OPTIONS
from pytest_rsibench.plan.versions import Tree

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


@dataclass(frozen=True)
class ImportContext:
    """What a new process needs in order to import the user's code."""

    root: Path
    """The directory that pytest started in."""
    import_path: tuple[str, ...]
    tree: Tree | None = None
    """The copy from which the repository's code must come, for a version from git."""

    def enter(self) -> None:
        """Have this process import the user's code from here. Call it before any such import."""
        sys.path[:] = self.import_path
        if self.tree:
            copy_imports.install(self.tree.startup)
            _lead_programs_to(self.tree)

    def inside(self, tree: Tree) -> "ImportContext":
        """The same, with a copy of the repository in its place."""
        places = (tree.place_of((self.root / entry).resolve()) for entry in self.import_path)
        root = tree.place_of(self.root.resolve())
        return ImportContext(root if root.is_dir() else tree.copy, tuple(map(str, places)), tree)


def _lead_programs_to(tree: Tree) -> None:
    """Have the programs that this process starts find the copy's code too."""
    for name in _SEARCH_PATHS:
        entries = os.environ[name].split(os.pathsep) if os.environ.get(name) else []
        places = [_search_place(entry, tree) for entry in entries]
        if name == "PYTHONPATH":
            places.insert(0, str(tree.startup))
        if places:
            os.environ[name] = os.pathsep.join(places)


def _search_place(entry: str, tree: Tree) -> str:
    folder = Path(entry)
    # A relative entry starts from the copy already, and an environment must keep its own path.
    if not folder.is_absolute() or copy_imports.is_environment(folder.parent):
        return entry
    return str(tree.place_of(folder))


@dataclass(frozen=True)
class Caps:
    """The most that the whole run may spend, resumes included."""

    usd: float | None = None
    tokens: int | None = None


@dataclass(frozen=True)
class Limits:
    timeout: float | None = None
    """Seconds per call."""
    memory: int | None = None
    """Resident bytes, child processes included."""
    forbid: tuple[str, ...] = ()
    protected: tuple[Path, ...] = ()
    """Folders and files that may not be written."""
    writable: tuple[Path, ...] = ()
    """The paths that the system may write, even inside a `protected` folder."""
    secret: tuple[Path, ...] = ()
    """Files that may not be read."""
    private: tuple[Path, ...] = ()
    """Folders that a command may not read."""
    concurrency: int = 1
    """The most calls of `solve` in flight in one exam, and of the scorer."""
    retry_for: float = OPTIONS["retry_for"].default
    """Seconds for which one call is tried again while a service is unavailable."""
    retry_on: tuple[str, ...] = ()
    """Further errors that mean an outage, each as its `type_name` or as `text:PATTERN`."""
    caps: Caps | None = None
    scratch: Path | None = None
    """The folder among `writable` that is the process's own."""
    versions: tuple[Path, ...] = ()
    """The files and folders of a history's versions. A command may read only its own."""

    def confinement(self, project: Path) -> Confinement:
        """What a command must keep to. It has no use for the Python process's own folder."""
        writable = tuple(path for path in self.writable if path != self.scratch)
        readable = (*self.protected, Path(sys.prefix), Path(sys.base_prefix))
        hidden = (*self.private, *self.secret)
        return Confinement(
            project, readable, writable, hidden, self.forbid, self.timeout, self.versions
        )
