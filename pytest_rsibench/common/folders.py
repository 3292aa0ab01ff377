"""Carries a problem's files to the system, and what it left of them to the scorer.

The files travel as a second pickle, right behind that of the input or the answer. Whatever reads
only the first pickle, as all code for problems without files does, never sees them.

In an exam the folder belongs to the job, which sends only its path. So what the system left is
still there after its process has been ended. In training, the system's process makes the folder.
Links are always left out, since one could lead to the hidden files or beyond.
"""

import os
import pickle
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_rsibench.common import git_history, plain_data

Files = dict[str, tuple[int, bytes]]
"""The mode and the content of each file, by its place in the folder.

False stands for the mode 644, and True for 755. A place that ends in a slash is a folder.
"""

Listing = Mapping[str, tuple[int, bytes | Path]]
"""Like `Files`, but a file's content may still be on disk, so that it can be of any size."""

_WITHHELD = ".meta"
"""Exercism keeps an exercise's solution in this folder."""
_USUAL_MODES = {0o644: False, 0o755: True}
_CACHES = {"__pycache__", ".pytest_cache"}
_MARK = b"\0files\0"
"""Ends the data if it has files. A pickle by itself always ends in a full stop."""


def read(folder: Path) -> Files:
    """The files alone. Problem ids are made from this, so its form must not change."""
    files: Files = {}
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if path.is_file() and not path.is_symlink() and _CACHES.isdisjoint(place.parts):
            files[str(place)] = os.access(path, os.X_OK), path.read_bytes()
    return files


def listing(folder: Path) -> Listing:
    """The folder whole, with its modes and its empty folders, as far as it can be read."""
    found: dict[str, tuple[int, bytes | Path]] = {}
    if folder.is_symlink():
        return found
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if not _CACHES.isdisjoint(place.parts):
            continue
        with suppress(FileNotFoundError, PermissionError):
            kind = path.lstat().st_mode
            mode = kind & 0o777
            if stat.S_ISREG(kind) and os.access(path, os.R_OK):
                found[str(place)] = _USUAL_MODES.get(mode, mode), path
            elif stat.S_ISDIR(kind) and (mode != 0o755 or _is_empty(path)):
                found[f"{place}/"] = _USUAL_MODES.get(mode, mode), b""
    return found


def _is_empty(folder: Path) -> bool:
    return all(path.name in _CACHES for path in folder.iterdir())


def size_of(files: Listing) -> int:
    contents = (content for _, content in files.values())
    return sum(one.stat().st_size if isinstance(one, Path) else len(one) for one in contents)


def loaded(files: Listing) -> Files:
    return {
        place: (mode, content.read_bytes() if isinstance(content, Path) else content)
        for place, (mode, content) in files.items()
    }


def for_system(folder: Path) -> Files:
    """A task's folder without `.meta/`, and with only the checked-out history in each `.git`."""
    kept, repositories = {}, set()
    for place, file in listing(folder).items():
        parts = Path(place).parts
        if parts[0] == _WITHHELD:
            continue
        if ".git" in parts:
            repositories.add(Path(*parts[: parts.index(".git") + 1]))
        else:
            kept[place] = file
    files = loaded(kept)
    for repository in sorted(repositories):
        with tempfile.TemporaryDirectory() as temporary:
            copy = Path(temporary, ".git")
            git_history.copy_history(folder.absolute() / repository, copy, _WITHHELD)
            for place, file in loaded(listing(copy)).items():
                files[f"{repository}/{place}"] = file
    return files


def same_contents(one: Files, other: Files) -> bool:
    """Whether both have the same files with the same bytes, whatever their modes and folders."""

    def contents(files: Files) -> dict[str, bytes]:
        return {place: file[1] for place, file in files.items() if not place.endswith("/")}

    return contents(one) == contents(other)


def attach(data: bytes, files: Files | str) -> bytes:
    """Add the files to a pickle or, as text, the path of a folder that the job has made."""
    packed = pickle.dumps(files, 5)
    return data + packed + len(packed).to_bytes(8) + _MARK


def detach(data: bytes) -> tuple[bytes, Files | str | None]:
    """The first pickle, and what is attached to it."""
    if not data.endswith(_MARK):
        return data, None
    end = len(data) - len(_MARK) - 8
    start = end - int.from_bytes(data[end : end + 8])
    return data[:start], plain_data.unpack(data[start:end])


def attached(data: bytes) -> Files | None:
    _, files = detach(data)
    return files if isinstance(files, dict) else None


def jobs_folder(data: bytes) -> Path | None:
    """The folder that the job has made for this input. The job reads it, and removes it."""
    _, path = detach(data)
    return Path(path) if isinstance(path, str) else None


def new_folder(files: Listing, parent: Path | None = None) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
    for place, (mode, content) in files.items():
        path = (folder / place).resolve()
        if not path.is_relative_to(folder):
            continue
        if isinstance(mode, bool):
            mode = 0o755 if mode else 0o644
        if place.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
            mode |= 0o700  # Otherwise it could be neither filled nor removed.
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_bytes(content)
        path.chmod(mode | 0o600)  # A task's files may be read-only, but this copy is to be edited.
    return folder


@contextmanager
def for_scoring(files: Listing, hidden: Path | None) -> Iterator[Path]:
    """A folder with what the system left, and the hidden files over it."""
    theirs = listing(hidden) if hidden else {}
    # A file of the system's may stand where the hidden ones have a folder, or the other way round.
    their_files = {Path(place) for place in theirs if not place.endswith("/")}
    their_folders = {Path(place) for place in theirs if place.endswith("/")}
    their_folders.update(parent for place in theirs for parent in Path(place).parents)
    kept = {}
    for place, file in files.items():
        path = Path(place)
        is_covered = not their_files.isdisjoint([path, *path.parents])
        if not is_covered and (place.endswith("/") or path not in their_folders):
            kept[place] = file
    folder = new_folder({**kept, **theirs})
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
