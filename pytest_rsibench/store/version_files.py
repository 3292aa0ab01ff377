"""Lists a version's files, and describes each as the version's state does.

The main process calls it when a run begins and when it ends. A cluster calls it too, to check that
its workers' copies are what the run began with. The descriptions are hashed into stored states, so
they must never change.
"""

import hashlib
import os
import pickle
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_rsibench.common.copy_imports import is_environment
from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.writable_paths import CACHE_FOLDERS, is_allowed
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.source_hashes import stamp_of

LARGEST_TEXT = 2**18
"""Bytes. A larger file is described by its size and hash."""
_SKIPPED = {"__pycache__", ".git"}
_SQLITE_SIDE_FILE = re.compile(r"(.+)-(wal|shm|journal)")
_SQLITE_HEADER = b"SQLite format 3\0"


def is_dependency(path: Path) -> bool:
    """Whether it is a folder of installed packages, or the file of settings `.env`."""
    return path.name in ("node_modules", ".env") or is_environment(path)


def entries_of(folder: Path, unhashed: Collection[Path] = ()) -> list[Path]:
    """The files and folders, at any depth, that count as part of a version."""
    return list(_walk(folder, lambda path: _is_unhashed(path, unhashed)))


def hashed_files(value: Path | str, unhashed: Collection[Path]) -> dict[str, Path]:
    """The files by which a version is known. `unhashed` is `Version.unhashed`."""
    files = _files(value, lambda path: _is_unhashed(path, unhashed))
    return {place: path for place, path in files.items() if not _is_side_file(path)}


def files_of(value: Path | str) -> dict[str, Path]:
    """The files of a version that may be searched, which its dependencies are not."""
    files = _files(value, is_dependency)
    return {place: path for place, path in files.items() if not _is_side_file(path)}


def has_unhashed_content(value: Path | str, unhashed: Collection[Path]) -> bool:
    """Whether it may behave otherwise than a version that has the same hashed files."""
    if isinstance(value, str):
        return False
    for path in unhashed:
        # All versions share the same dependencies.
        if value.is_relative_to(path) or (path.is_relative_to(value) and not is_dependency(path)):
            return True
    return bool(unhashed_files(value, unhashed))


def unhashed_files(value: Path | str, unhashed: Collection[Path]) -> dict[str, Path]:
    """The files that a version may read and is not known by, apart from its dependencies."""
    hashed = hashed_files(value, unhashed)
    found = {}
    for place, path in files_of(value).items():
        if place not in hashed:
            found[place] = path
        # A database's latest changes may be in its write-ahead log alone.
        log = Path(f"{path}-wal")
        stamp = stamp_of(log)
        if stamp and stamp.size and _is_side_file(log):
            found[f"{place}-wal"] = log
    return found


def _files(value: Path | str, is_left_out: Callable[[Path], bool]) -> dict[str, Path]:
    """A folder's files by their place in it. A single file is known by its content alone."""
    if isinstance(value, str):
        return {}
    if not value.is_dir():
        return {} if is_left_out(value) else {"": value}
    files = filter(os.path.isfile, _walk(value, is_left_out))
    return {printable(str(path.relative_to(value))): path for path in files}


def _walk(
    folder: Path, is_left_out: Callable[[Path], bool], outer: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Follows links, except those back to a folder that the walk is in. `outer` are those."""
    outer = (*outer, folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return
    for path in paths:
        if path.name in _SKIPPED or is_left_out(path):
            continue
        yield path
        if os.path.isdir(path):  # noqa: PTH112
            target = path.resolve()
            if not any(one.is_relative_to(target) for one in outer):
                yield from _walk(path, is_left_out, outer)


def _is_unhashed(path: Path, places: Collection[Path]) -> bool:
    """Whether it is a cache, is or leads into one of the places, or is an old copy of one."""
    if path.name in CACHE_FOLDERS or path in places:
        return True
    return bool(places) and is_allowed(Path(os.path.realpath(path)), places)


def _is_side_file(path: Path) -> bool:
    """Whether SQLite keeps it beside a database. Even a reader makes and removes such files."""
    named = _SQLITE_SIDE_FILE.fullmatch(path.name)
    if not named:
        return False
    try:
        with path.with_name(named[1]).open("rb") as database:
            return database.read(len(_SQLITE_HEADER)) in (_SQLITE_HEADER, b"")
    except OSError:
        return False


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
