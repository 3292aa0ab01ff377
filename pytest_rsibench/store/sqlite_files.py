"""Stores a SQLite database together with what is still in its write-ahead log.

A job calls it. The log is merged into a copy, so the system's own files and locks are not touched,
and the stored bytes do not depend on when SQLite last merged the log by itself.
"""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

LOG_ENDINGS = ("-wal", "-shm")
"""What SQLite adds to a database's name for its write-ahead log, and for the log's index."""

_HEADER = b"SQLite format 3\0"


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(_HEADER)) == _HEADER
    return False


def belongs_to_database(path: Path) -> bool:
    """Whether this is the write-ahead log of a database beside it, or that log's index."""
    return any(
        path.name.endswith(ending) and is_database(Path(str(path).removesuffix(ending)))
        for ending in LOG_ENDINGS
    )


def has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return is_database(path) and log.is_file() and log.stat().st_size > 0


@contextmanager
def merged_copy(path: Path) -> Iterator[Path]:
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
