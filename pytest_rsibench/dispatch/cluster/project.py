"""Copies the user's project to a dask worker, and translates the paths in a piece of work to it.

`controller` calls `pack` and `Order.of` in the main process. `worker` unpacks the project as a
`Copy`, which receives each order.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.cluster.versions import VersionCopies, VersionNeeds
from pytest_rsibench.job.identify import Identify
from pytest_rsibench.job.main import Work
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.source_hashes import hash_files, source_files
from pytest_rsibench.plan.versions import Version
from pytest_rsibench.problems.leaks import with_every_file
from pytest_rsibench.store.store import Store

Found = TypeVar("Found")

_PLUGIN = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Installed:
    """A source file that is not sent to workers, so each must have it installed."""

    path: Path
    imported_as: Path | None
    """Its path below the entry of the import path that holds it."""
    sha256: str

    def find(self, import_path: Iterable[str]) -> Path:
        places = [self.path]
        if self.imported_as:
            entries = [*import_path, str(_PLUGIN.parent)]
            places = [*(Path(entry, self.imported_as) for entry in entries), self.path]
        remedy = (
            "Install the same version of it on every worker, or move it below the directory that "
            "pytest starts in."
        )
        found = next(filter(Path.is_file, places), None)
        if found is None:
            raise InputError(f"{self.path} is missing. {remedy}")
        if hash_files([found])[str(found)] != self.sha256:
            raise InputError(f"{self.path} differs from its copy, {found}. {remedy}")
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
        here = version("pytest-rsibench")
        if here != self.version:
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
    versions: VersionNeeds

    @classmethod
    def of(cls, work: Any, root: Path, store: Store) -> "Order":
        work = _with_files(work, lambda file: (root / file.expanduser()).resolve())
        versions = VersionNeeds()
        for factory in _find_all(work, Reference):
            if factory.version:
                versions.add_whole(factory.version, store)
        if isinstance(work, Identify):
            work = _with_searched_texts(work, versions, store)
        return cls(work, tuple(filter(Path.is_dir, work.plan.limits.writable)), versions)


def _with_searched_texts(work: Identify, needs: VersionNeeds, store: Store) -> Any:
    """Add to `needs` the texts that the work searches for leaks, and make it search no others."""
    cycles = {some.cycle for some in work.sets}
    searched: set[str] = set()
    if _find_all(work, Version):
        for cycle in store.trial(SYSTEM.name, work.seed).read():
            if cycle.number in cycles:
                searched.update(cycle.state.values())

    def with_texts(one: Version) -> Version:
        if one.digest not in searched:
            return one
        return needs.add_changed_texts(one, store, work.plan.suite_files)

    if not searched:
        return work
    # What the first version holds too is no leak, so all of it is searched.
    first = with_every_file(work.plan.kind.versions(work.seed)[0])
    first = needs.add_changed_texts(first, store, work.plan.suite_files)
    return replace(_replace_all(work, Version, with_texts), first_version=first)


def _with_files(work: Any, move: Callable[[Path], Path]) -> Any:
    """A copy in which every reference to a .py file points to where `move` says it is."""

    def moved(reference: Reference) -> Reference:
        if not reference.module.endswith(".py"):
            return reference
        return replace(reference, module=str(move(Path(reference.module))))

    return _replace_all(work, Reference, moved)


def _replace_all(value: Any, cls: type[Found], change: Callable[[Found], Found]) -> Any:
    """A copy with `change` applied to each instance of `cls` in its dataclasses and containers."""

    def visit(item: Any) -> Any:
        if isinstance(item, cls):
            return change(item)
        if is_dataclass(item) and not isinstance(item, type):
            members = {one.name: getattr(item, one.name) for one in fields(item) if one.init}
            return replace(item, **visit(members))
        if type(item) is dict:
            return {key: visit(member) for key, member in item.items()}
        if type(item) in (tuple, list):
            return type(item)(map(visit, item))
        if isinstance(item, tuple) and hasattr(item, "_make"):  # It is a named tuple.
            return item._make(map(visit, item))
        return item

    return visit(value)


def _find_all(value: Any, cls: type[Found]) -> list[Found]:
    found = []

    def note(item: Found) -> Found:
        found.append(item)
        return item

    _replace_all(value, cls, note)
    return found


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

    def receive(self, order: Order, store: Store, versions: VersionCopies) -> Work[object]:
        """The work, with its paths translated to this worker's."""
        for folder in map(self._here, order.folders):
            if folder.is_relative_to(self._folder):
                folder.mkdir(parents=True, exist_ok=True)
        work = _replace_all(order.work, Limits, lambda one: self._limits(one, store, versions))
        work = _replace_all(work, Version, versions.translate)
        return cast(Work[object], _with_files(work, self._here))

    def _limits(self, limits: Limits, store: Store, versions: VersionCopies) -> Limits:
        writable = list(map(self._here, limits.writable))
        if any(map(self.original.is_relative_to, limits.writable)):
            writable.append(self._folder)
        # A version's folder may hold files of the suite, which are no less secret in its copy.
        return replace(
            limits,
            protected=(*map(self._here, limits.protected), store.folder, versions.folder, _PLUGIN),
            writable=tuple(writable),
            versions=(
                *limits.versions,
                *map(self._here, limits.versions),
                *map(versions.place_of, limits.versions),
            ),
            secret=(*map(self._here, limits.secret), *map(versions.place_of, limits.secret)),
            private=(
                *limits.private,
                *map(self._here, limits.private),
                *map(versions.place_of, limits.private),
            ),
        )

    def _here(self, path: Path) -> Path:
        if _is_shipped(path, self.original) and path not in self._installed:
            return self._folder / path.relative_to(self.original)
        return self._installed.get(path, path)
