"""Copies the files of a history's versions to the dask workers that read them.

In the main process, `project.Order` lists what one piece of work reads. An exam reads the whole of
the version that its factory is given. The search for leaks reads only the texts that a version
changed. On the worker, `VersionCopies` fetches the files that it lacks, and checks each against the
hash that the version had when the run began.

Copies are laid out below one folder as the originals are below the root of the controller's disk.
A version that a piece of work was not sent is missing there, so it cannot be read by mistake.
"""

import pickle
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.plan.versions import OWN_NAME, Version
from pytest_rsibench.problems.leaks import searched_text
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store, storing
from pytest_rsibench.store.version_files import content_of, entries_of, hashed_files, unhashed_files

Download = Callable[[dict[Path, Path]], None]
"""Fetches files from the controller. It is given where each is to go, by its path there."""


@dataclass(frozen=True)
class VersionFile:
    version: str
    """The name of its version."""
    path: Path
    """Where it is on the controller."""
    digest: str
    """The hash that it had when the run began."""
    mode: int

    @property
    def content_name(self) -> str:
        """Files with the same name here can be hard links to one copy."""
        return f"{self.digest}-{self.mode:o}"

    def check(self, copy: Path) -> None:
        if digest(content_of(copy)) != self.digest:
            raise _changed(self.version, f"{self.path} has other content")


@dataclass
class VersionNeeds:
    """The files and folders of versions that one piece of work reads."""

    files: list[VersionFile] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    def add_whole(self, version: Version, store: Store) -> None:
        self.files += _listed_files(version, store)
        if isinstance(version.value, str) or not version.value.is_dir():
            return
        self.folders.append(version.value)
        self.folders += filter(Path.is_dir, entries_of(version.value, version.unhashed))

    def add_changed_texts(
        self, version: Version, store: Store, suite_files: Collection[Path]
    ) -> Version:
        """Add what the search for leaks reads. Returns the version with only that as `changed`."""
        candidates = set(version.changed).difference(suite_files)
        texts = set()
        for file in _listed_files(version, store):
            if file.path not in candidates:
                continue
            if searched_text(file.path):
                texts.add(file.path)
                self.files.append(file)
            else:
                file.check(file.path)  # It may have been a text when the run began.
        return replace(version, changed=tuple(path for path in version.changed if path in texts))


def _listed_files(version: Version, store: Store) -> list[VersionFile]:
    """The version's files, of which the hashed ones must be those that its stored state lists."""
    if isinstance(version.value, str):
        return []
    if not version.value.exists():
        raise _changed(version.name, f"{version.value} is gone")
    digests: dict[str, str] = pickle.loads(store.get(version.digest))
    digests.pop(OWN_NAME, None)
    paths = hashed_files(version.value, version.unhashed)
    for place in sorted(digests.keys() ^ paths.keys()):
        how = "is gone" if place in digests else "is new"
        raise _changed(version.name, f"{version.value / place} {how}")
    # What a system may write is not hashed, but the version is not whole without it.
    for place, path in unhashed_files(version.value, version.unhashed).items():
        if not path.is_relative_to(store.folder):
            paths[place], digests[place] = path, digest(content_of(path))
    return [
        VersionFile(version.name, path, digests[place], stat.S_IMODE(path.stat().st_mode))
        for place, path in paths.items()
    ]


def _changed(version: str, how: str) -> Unmeasurable:
    return Unmeasurable(
        f"The version {version} has changed since the run began: {how}. "
        "Put it back and go on with --rsi-resume, or start a new run."
    )


class VersionCopies:
    """One worker thread's copies of versions. They are kept until the run ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tree = folder / "tree"
        self._checked = folder / "checked"
        self._unchecked = folder / "unchecked"
        with storing(folder):
            for inner in self._tree, self._checked, self._unchecked:
                inner.mkdir(parents=True)

    def place_of(self, path: Path) -> Path:
        """Where the copy of one of the controller's paths belongs."""
        return self._tree / path.relative_to(path.anchor)

    def translate(self, version: Version) -> Version:
        """The version, with the paths of its copy."""
        value = version.value
        if isinstance(value, Path):
            value = self.place_of(value)
        return replace(version, value=value, changed=tuple(map(self.place_of, version.changed)))

    def lacking(self, files: Iterable[VersionFile]) -> list[VersionFile]:
        """One file for each content that is not here. Versions often share most of their files."""
        distinct = {file.content_name: file for file in files}
        return [file for name, file in distinct.items() if not (self._checked / name).exists()]

    def borrow(self, other: "VersionCopies", files: Iterable[VersionFile]) -> None:
        """Link to those of these files that another thread has."""
        for file in self.lacking(files):
            with suppress(OSError):
                (self._checked / file.content_name).hardlink_to(other._checked / file.content_name)

    def fetch(self, files: Iterable[VersionFile], download: Download) -> None:
        lacking = self.lacking(files)
        download({file.path: self._unchecked / file.content_name for file in lacking})
        for file in lacking:
            copy = self._unchecked / file.content_name
            file.check(copy)
            with storing(copy):
                # The worker's user owns the copy, and may not have owned the original.
                copy.chmod(file.mode | stat.S_IRUSR)
                copy.replace(self._checked / file.content_name)

    def lay_out(self, needs: VersionNeeds) -> None:
        """Put fetched files in their places."""
        with storing(self._tree):
            for folder in needs.folders:
                self.place_of(folder).mkdir(parents=True, exist_ok=True)
            for file in needs.files:
                place = self.place_of(file.path)
                if place.exists():
                    continue
                place.parent.mkdir(parents=True, exist_ok=True)
                try:
                    place.hardlink_to(self._checked / file.content_name)
                except OSError:  # Not every file system has hard links.
                    spare = self._unchecked / file.content_name
                    shutil.copy(self._checked / file.content_name, spare)
                    spare.replace(place)
