"""The user's project: packed by the controller, and laid out again on a worker."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.job.main import Job, Work
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.source_hashes import hash_files, source_files
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.sandbox.forkserver_client import ForkServerClient
from pytest_rsibench.store.store import Store

_PLUGIN = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Installed:
    """A source that is not shipped, so that each worker must have its own copy."""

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
        """Where this machine keeps each source that is not shipped."""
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
    """By path below the root."""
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
    """A piece of work, with what only the controller's file system can say about it."""

    work: Any
    files: dict[str, Path]
    """The file that each path-style reference points into."""
    folders: tuple[Path, ...]
    """The folders that the system may write in."""

    @classmethod
    def of(cls, work: Any, root: Path) -> "Order":
        places = {text: text.rpartition(":")[0] for text in _strings(work)}
        files = {
            reference: (root / Path(place).expanduser()).resolve()
            for reference, place in places.items()
            if place.endswith(".py")
        }
        return cls(work, files, tuple(filter(Path.is_dir, work.plan.limits.writable)))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif is_dataclass(value):
        for field in fields(value):
            yield from _strings(getattr(value, field.name))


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
        """The work as it must be run here."""
        for folder in map(self._here, order.folders):
            if folder.is_relative_to(self._folder):
                folder.mkdir(parents=True, exist_ok=True)
        plan = replace(order.work.plan, limits=self._limits(order.work.plan.limits, store))
        references = {
            reference: f"{self._here(file)}:{reference.rpartition(':')[2]}"
            for reference, file in order.files.items()
        }
        return _Moved(replace(order.work, plan=plan), references)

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


@dataclass(frozen=True)
class _Moved:
    """References name logs and arms, so the work keeps them and only its job translates them."""

    work: Work[object]
    references: dict[str, str]

    def run(self, job: Job, store: Store) -> object:
        return self.work.run(_MovedJob(job, self.references), store)


class _MovedJob(Job):
    def __init__(self, job: Job, references: dict[str, str]) -> None:
        super().__init__(job.context)
        self._job, self._references = job, references

    def suite(self, source: SuiteSource) -> Suite:
        reference = self._references.get(source.reference, source.reference)
        return self._job.suite(replace(source, reference=reference))

    def forkserver(self, factory: str) -> ForkServerClient:
        return self._job.forkserver(self._references.get(factory, factory))
