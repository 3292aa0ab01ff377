"""Lists a version's files, and describes each as the version's state does.

The main process calls it when a run begins. A cluster calls it again, to check that its workers'
copies are what the run began with. The descriptions are hashed into stored states, so they must
never change.
"""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path

from pytest_rsibench.common.failures import printable
from pytest_rsibench.contract.errors import InputError

LARGEST_TEXT = 2**18
"""Bytes. A larger file is described by its size and hash."""


def entries_of(folder: Path) -> list[Path]:
    """The files and folders, at any depth, that count as part of a version."""
    ignored = {"__pycache__", ".git"}
    return [
        path for path in folder.rglob("*") if ignored.isdisjoint(path.relative_to(folder).parts)
    ]


def files_of(value: Path | str) -> dict[str, Path]:
    """A folder's files by their place in it. A single file is known by its content alone."""
    if isinstance(value, str):
        return {}
    if not value.is_dir():
        return {"": value}
    files = filter(Path.is_file, entries_of(value))
    return {printable(str(path.relative_to(value))): path for path in files}


def content_of(path: Path) -> bytes:
    """A small text as it is stored for diffs. Any other file is described by its size and hash."""
    try:
        size = path.stat().st_size
        if size <= LARGEST_TEXT:
            with suppress(UnicodeDecodeError):
                return pickle.dumps(path.read_bytes().decode(), 5)
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"--rsi-history: cannot read {path}: {error.strerror}.") from None
    return pickle.dumps(f"{size:,} bytes, with the hash {sha256[:32]}", 5)
