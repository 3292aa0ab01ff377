"""Copies the user's project to a dask worker.

`controller` calls `pack` in the main process, and `worker` unpacks the result as a `Copy`.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.job.main import Work
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.source_hashes import hash_files, source_files
from pytest_rsibench.store.store import Store

_PLUGIN = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Installed:
    """A source file that is not sent to workers, so each must have it installed."""

    path: Path
    imported_as: Path | None
    """Its path below the entry of the import path that holds it."""
    sha256: str

    def find(self, import_path: Iterable[str]) -> Path:
        below, entries = self.imported_as, [*import_path, str(_PLUGIN.parent)]
        places = [Path(entry, below) for entry in entries] if below else []
        found = next((place for place in (*places, self.path) if place.is_file()), None)
        if found is None or hash_files([found])[str(found)] != self.sha256:
            problem = "is missing" if found is None else f"differs from its copy, {found}"
            raise InputError(
                f"{self.path} {problem}. Install the same version of it on every worker, or "
                "move it below the directory that pytest starts in."
            )
        return found.resolve()


@dataclass(frozen=True)
class Requirements:
    """What a worker must have before it is given work."""

    version: str
    installed: tuple[Installed, ...]
    import_path: tuple[str, ...]
    """The user's own entries, without those of the controller's Python."""

    def check(self) -> dict[Path, Path]:
        """Check this machine's installation, and return its path for each installed source file."""
        if (here := version("pytest-rsibench")) != self.version:
            raise InputError(
                f"It has pytest-rsibench {here}, but the run has {self.version}. "
                "Install the same version on every worker."
            )
        return {file.path: file.find([*self.import_path, *sys.path]) for file in self.installed}


@dataclass(frozen=True)
class Project:
    root: Path
    files: dict[Path, bytes]
    """The contents of the project's files, by their paths below its root."""
    requirements: Requirements


def pack(context: ImportContext, sources: Mapping[str, str]) -> Project:
    root = context.root.resolve()
    entries = [(root / entry).resolve() for entry in context.import_path]
    hashes = {Path(path): sha256 for path, sha256 in sources.items() if sha256 != "missing"}
    own = [path for path in hashes if _is_shipped(path, root)]
    # Importing a module runs its packages' __init__.py, though no import statement names them.
    packages = {folder / "__init__.py" for path in own for folder in path.parents}
    own += [path for path in source_files(packages) if _is_shipped(path, root)]
    files = {path.relative_to(root): _read(path, hashes.get(path)) for path in own}
    installed = tuple(
        Installed(path, _imported_as(path, entries), sha256)
        for path, sha256 in hashes.items()
        if not _is_shipped(path, root)
    )
    import_path = tuple(str(entry) for entry in entries if not _is_library(entry))
    return Project(root, files, Requirements(version("pytest-rsibench"), installed, import_path))


def _is_library(path: Path) -> bool:
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    libraries = (_PLUGIN, Path(sys.base_prefix, sys.platlibdir).resolve())
    return installed or any(map(path.is_relative_to, libraries))


def _is_shipped(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) and not _is_library(path)


def _imported_as(path: Path, entries: list[Path]) -> Path | None:
    if path.is_relative_to(_PLUGIN):
        return path.relative_to(_PLUGIN.parent)
    below = [path.relative_to(entry) for entry in entries if path.is_relative_to(entry)]
    return min(below, key=lambda relative: len(relative.parts), default=None)


def _read(path: Path, sha256: str | None) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be sent to the cluster: {error.strerror}.") from None
    if sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise InputError(f"{path} changed while the run was starting. Start it again.")
    return data


@dataclass(frozen=True)
class Order:
    """A piece of work, with the facts about paths that only the controller can look up."""

    work: Any
    """The work, with every reference to a file made absolute."""
    folders: tuple[Path, ...]
    """The folders that the system may write in."""

    @classmethod
    def of(cls, work: Any, root: Path) -> "Order":
        work = _with_files(work, lambda file: (root / file.expanduser()).resolve())
        return cls(work, tuple(filter(Path.is_dir, work.plan.limits.writable)))


def _with_files(value: Any, move: Callable[[Path], Path]) -> Any:
    """A copy in which every reference to a .py file points to where `move` says it is."""
    if isinstance(value, Reference) and value.module.endswith(".py"):
        return replace(value, module=str(move(Path(value.module))))
    if is_dataclass(value) and not isinstance(value, type):
        moved = {one.name: _with_files(getattr(value, one.name), move) for one in fields(value)}
        return replace(value, **moved)
    return tuple(_with_files(item, move) for item in value) if type(value) is tuple else value


class Copy:
    """The project in a folder of a worker."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.original, self._folder = project.root, folder
        self._installed = project.requirements.check()
        folder.mkdir()
        for path, data in project.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        entries = (str(self._here(Path(entry))) for entry in project.requirements.import_path)
        self.context = ImportContext(folder, (*entries, *filter(None, sys.path)))

    def receive(self, order: Order, store: Store) -> Work[object]:
        """The work, with its paths translated to this worker's."""
        for folder in map(self._here, order.folders):
            if folder.is_relative_to(self._folder):
                folder.mkdir(parents=True, exist_ok=True)
        plan = replace(order.work.plan, limits=self._limits(order.work.plan.limits, store))
        work: Work[object] = _with_files(replace(order.work, plan=plan), self._here)
        return work

    def _limits(self, limits: Limits, store: Store) -> Limits:
        whole = [self._folder] if any(map(self.original.is_relative_to, limits.writable)) else []
        return replace(
            limits,
            protected=(*map(self._here, limits.protected), store.folder, _PLUGIN),
            writable=(*map(self._here, limits.writable), *whole),
            secret=tuple(map(self._here, limits.secret)),
        )

    def _here(self, path: Path) -> Path:
        if _is_shipped(path, self.original) and path not in self._installed:
            return self._folder / path.relative_to(self.original)
        return self._installed.get(path, path)
