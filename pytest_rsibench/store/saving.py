"""Copies a part's files from `workdir` into the store, a piece at a time.

A job calls it while the system waits, so the system's process never learns where the store is.
Every file is read each time: a write through a memory map need not change a file's times.

A SQLite database is stored together with what is still in its write-ahead log. The log is merged
into a copy, so the system's own files and locks are not touched, and the stored bytes do not depend
on when SQLite last merged the log by itself.
"""

import errno
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pytest_rsibench.store.listings import Entry, Listing, converted_parts, times_file
from pytest_rsibench.store.state import WithFiles
from pytest_rsibench.store.store import PIECE, Store, storing, write_atomically

SQLITE_LOG_ENDINGS = ("-wal", "-shm")
"""What SQLite adds to a database's name for its write-ahead log, and for the log's index."""
_SQLITE_HEADER = b"SQLite format 3\0"


class UnreadableFile(Exception):
    """The system left a file of its state in a condition in which it cannot be stored."""

    def __init__(self, path: Path, workdir: Path, cause: object) -> None:
        super().__init__(f"{path.relative_to(workdir)} cannot be read ({cause})")


def save_part(store: Store, part: WithFiles, workdir: Path, seed: int) -> str:
    """Store a part, and return its hash. Raises UnreadableFile, or StoreFailure."""
    entries, times = save_files(store, part.roots, workdir)
    if isinstance(part.value, str):
        listing = Listing(part.value, "", part.roots, entries)
    else:
        listing = Listing("", store.put(part.value), part.roots, entries)
    name = _name_in_format_1(store, listing) or store.put(listing.encoded())
    path = times_file(store, name, seed)
    if not path.exists():
        with storing(path):
            write_atomically(path, json.dumps(times).encode())
    return name


def save_files(store: Store, roots: list[str], workdir: Path) -> tuple[list[Entry], list[int]]:
    """Store all that is at or below the roots. Returns the entries, and their times."""
    found: dict[Path, os.stat_result] = {}
    for root in roots:
        found.update(_walk(workdir / root, workdir))
    entries, times = [], []
    for path in sorted(found):
        entry = _save_entry(store, path, found[path], workdir)
        if entry is not None:
            entries.append(entry)
            times.append(found[path].st_mtime_ns)
    return entries, times


def mentions_workdir(part: bytes | WithFiles, workdir: Path) -> bool:
    """Whether a part's pickle, or a small file of it, spells out the full path of `workdir`."""
    spelling = os.fsencode(workdir)
    if isinstance(part, bytes):
        return spelling in part
    if isinstance(part.value, bytes) and spelling in part.value:
        return True
    with suppress(OSError, UnreadableFile):  # Saving the part will say what is wrong.
        for root in part.roots:
            for path, status in _walk(workdir / root, workdir):
                is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= PIECE
                if is_small_file and spelling in path.read_bytes():
                    return True
    return False


def _walk(root: Path, workdir: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The root and all below it, without following links."""
    waiting = [root]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                waiting += filter(_is_kept, path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            continue  # A part may name a file that the system has not written yet.
        except OSError as error:
            raise UnreadableFile(path, workdir, error.strerror) from None
        yield path, status


def _is_kept(path: Path) -> bool:
    return path.name != "__pycache__" and not _belongs_to_database(path)


def _save_entry(store: Store, path: Path, status: os.stat_result, workdir: Path) -> Entry | None:
    name, mode = str(path.relative_to(workdir)), status.st_mode & 0o777
    if stat.S_ISDIR(status.st_mode):
        return Entry(name, "folder", mode)
    if stat.S_ISLNK(status.st_mode):
        target = path.readlink()
        if target.is_relative_to(workdir):
            return Entry(name, "workdir-link", content=str(target.relative_to(workdir)))
        return Entry(name, "link", content=str(target))
    if not stat.S_ISREG(status.st_mode):
        return None  # A socket or a pipe has no content.
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            if _has_log(path):
                with storing(Path(tempfile.gettempdir(), path.name)):
                    copy = stack.enter_context(_merged_copy(path))
                file = stack.enter_context(copy.open("rb"))
        except FileNotFoundError:
            return None  # A thread of the system has just removed it.
        except OSError as error:
            raise UnreadableFile(path, workdir, error.strerror) from None
        except ValueError as error:
            raise UnreadableFile(path, workdir, error) from None
        content = store.put_file(file)
        return Entry(name, "file", mode, file.tell(), content)


def _name_in_format_1(store: Store, listing: Listing) -> str | None:
    """The hash under which an earlier version stored the same part in this run, if it did."""
    for name, earlier in converted_parts(store).items():
        if _as_in_format_1(earlier) == _as_in_format_1(listing):
            return name
    return None


def _as_in_format_1(listing: Listing) -> Listing:
    """Of the modes, format 1 kept only whether a file is executable."""
    entries = [entry._replace(mode=entry.mode & stat.S_IXUSR) for entry in listing.entries]
    return listing._replace(entries=entries)


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def _belongs_to_database(path: Path) -> bool:
    """Whether this is the write-ahead log of a database beside it, or that log's index."""
    return any(
        path.name.endswith(ending) and is_database(Path(str(path).removesuffix(ending)))
        for ending in SQLITE_LOG_ENDINGS
    )


def _has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return is_database(path) and log.is_file() and log.stat().st_size > 0


@contextmanager
def _merged_copy(path: Path) -> Iterator[Path]:
    """A temporary copy of a database, which holds all that was committed."""
    import sqlite3  # Few states need it, and some builds of Python lack it.

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        shutil.copyfile(path, copy)
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as connection:
                connection.execute("pragma wal_checkpoint(truncate)")
        except sqlite3.OperationalError as error:  # SQLite's class for a full or failing disk.
            raise OSError(errno.EIO, str(error)) from None
        except sqlite3.DatabaseError as error:
            raise ValueError(f"SQLite says: {error}") from None
        yield copy
