"""Carries a problem's files to the system, and what it left of them to the scorer.

The files travel as a second pickle, right behind that of the input or the answer. Whatever reads
only the first pickle, as all code for problems without files does, never sees them.
"""

import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_rsibench.common import plain_data

Files = dict[str, tuple[bool, bytes]]
"""By each file's place in the folder: whether it is executable, and its content."""

_CACHES = {"__pycache__", ".pytest_cache"}
_MARK = b"\0files\0"
"""Ends the data if it has files. A pickle by itself always ends in a full stop."""


def read(folder: Path) -> Files:
    """Links are left out, since one could lead to the hidden files or beyond."""
    files, size = {}, 0
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if path.is_file() and not path.is_symlink() and _CACHES.isdisjoint(place.parts):
            size += path.stat().st_size
            if size > plain_data.LARGEST:
                raise plain_data.NotPlain("The problem's folder holds over the limit of 16 MiB.")
            files[str(place)] = os.access(path, os.X_OK), path.read_bytes()
    return files


def attach(data: bytes, files: Files) -> bytes:
    packed = pickle.dumps(files, 5)
    return data + packed + len(packed).to_bytes(8) + _MARK


def attached(data: bytes) -> Files | None:
    if not data.endswith(_MARK):
        return None
    end = len(data) - len(_MARK) - 8
    files: Files = plain_data.unpack(data[end - int.from_bytes(data[end : end + 8]) : end])
    return files


def new_folder(files: Files) -> Path:
    folder = Path(tempfile.mkdtemp()).resolve()
    for place, (is_executable, content) in files.items():
        path = (folder / place).resolve()
        if path.is_relative_to(folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o755 if is_executable else 0o644)
    return folder


@contextmanager
def for_scoring(files: Files, hidden: Path | None) -> Iterator[Path]:
    """A folder with what the system left, and the hidden files over it."""
    theirs = read(hidden) if hidden else {}
    # A file of the system's may stand where the hidden ones have a folder, or the other way round.
    taken = {str(parent) for place in theirs for parent in Path(place).parents}
    kept = {
        place: file
        for place, file in files.items()
        if place not in taken and theirs.keys().isdisjoint(map(str, Path(place).parents))
    }
    folder = new_folder(kept | theirs)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
