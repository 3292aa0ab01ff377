"""Puts a stored state's files back in a `workdir`, a piece at a time.

A job calls it before each `set_state`, and `Trial.state` in the main process. Files are copied and
never linked, so nothing that a system does to them can reach the store. Nothing is remembered
between calls: what is in `workdir` is compared with the listing each time.
"""

import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_rsibench.common.failures import StoreFailure
from pytest_rsibench.store.entries import State
from pytest_rsibench.store.listings import Entry, FilePart, file_part, read_times
from pytest_rsibench.store.saving import SQLITE_LOG_ENDINGS, is_database
from pytest_rsibench.store.store import Store, file_digest

_WORTH_KEEPING = 2**20
"""Bytes. A file of this size is left in place if its content is right. Others are written anew."""


class Files(NamedTuple):
    """A part's files, and their modification times by path."""

    part: FilePart
    times: Mapping[str, int]


class _Wanted(NamedTuple):
    entry: Entry
    part: FilePart
    time: int | None


def stored_files(store: Store, state: State, seed: int) -> list[Files]:
    """The files of each part that has any."""
    found = []
    for name in state.values():
        part = file_part(store, name)
        if part is not None:
            found.append(Files(part, read_times(store, name, seed, part.listing)))
    return found


def stored_value(store: Store, name: str) -> str | bytes:
    """A part's pickle, or its path relative to `workdir`, as `state.decode` takes them."""
    part = file_part(store, name)
    if part is None:
        return store.get(name)
    return part.listing.path or store.get(part.listing.pickle)


def restore_files(parts: list[Files], workdir: Path) -> None:
    """Make the places that these parts cover hold just what was stored. Raises StoreFailure."""
    wanted = _merged(parts)
    try:
        for root in (root for files in parts for root in files.part.listing.roots):
            _clear(Path(root), wanted, workdir)
        for path in sorted(wanted):
            _make_folders(path.parent, workdir)
            _write(workdir / path, wanted[path], workdir)
        # A folder comes after what it holds, since it may be read-only.
        for path in sorted(wanted, reverse=True):
            _set_mode_and_time(workdir / path, wanted[path])
    except OSError as error:
        raise StoreFailure(
            f"Could not write a state's files in {workdir}: {error.strerror}. Make room, or set "
            "TMPDIR to a folder on a larger disk, then go on with --rsi-resume."
        ) from None


def _merged(parts: list[Files]) -> dict[Path, _Wanted]:
    """What belongs at each path.

    A knock-out mixes parts of different cycles. So where one part lies inside another's folder,
    they may disagree, and then the inner one decides.
    """
    owners = {Path(root): files for files in parts for root in files.part.listing.roots}
    wanted = {}
    for files in parts:
        for entry in files.part.listing.entries:
            path = Path(entry.path)
            owner = next(
                (owners[place] for place in (path, *path.parents) if place in owners), None
            )
            if owner is files:
                wanted[path] = _Wanted(entry, files.part, files.times.get(entry.path))
    return wanted


def _clear(root: Path, wanted: Mapping[Path, _Wanted], workdir: Path) -> None:
    """Remove all at or below the root, but for what is wanted there and may stay."""
    if any((workdir / folder).is_symlink() for folder in root.parents):
        return  # The link may lead anywhere. `_make_folders` replaces it.
    path = workdir / root
    if is_database(path):
        # SQLite would apply the log of the database that was here to the one that is restored.
        for ending in (*SQLITE_LOG_ENDINGS, "-journal"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
    if os.path.lexists(path):
        _remove_unwanted([root], wanted, workdir)


def _remove_unwanted(paths: Iterable[Path], wanted: Mapping[Path, _Wanted], workdir: Path) -> None:
    for relative in paths:
        path = workdir / relative
        entry = wanted[relative].entry if relative in wanted else None
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            path.chmod(status.st_mode | stat.S_IRWXU)
            _remove_unwanted([relative / one.name for one in path.iterdir()], wanted, workdir)
            # A folder that is wanted stays, since it may be the current directory.
            if (entry is None or entry.kind != "folder") and not any(path.iterdir()):
                path.rmdir()
        elif entry is None or not _may_stay(path, status, entry):
            path.unlink()


def _may_stay(path: Path, status: os.stat_result, entry: Entry) -> bool:
    is_own_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    has_right_size = entry.kind == "file" and status.st_size == entry.size
    if not (is_own_file and has_right_size and entry.size >= _WORTH_KEEPING):
        return False
    # A connection that is still open writes its log into its database when it closes.
    if not os.access(path, os.R_OK) or is_database(path):
        return False
    with path.open("rb") as file:
        return file_digest(file) == entry.content


def _make_folders(folder: Path, workdir: Path) -> None:
    """Make each step of this path a real folder, so that no write can follow a link."""
    path = workdir
    for step in folder.parts:
        path /= step
        if path.is_symlink() or path.is_file():
            path.unlink()
        path.mkdir(exist_ok=True)


def _write(path: Path, wanted: _Wanted, workdir: Path) -> None:
    entry = wanted.entry
    if os.path.lexists(path):
        return  # `_clear` left only what is right.
    if entry.kind == "folder":
        path.mkdir()
    elif entry.kind == "link":
        path.symlink_to(entry.content)
    elif entry.kind == "workdir-link":
        path.symlink_to(workdir / entry.content)
    else:
        with path.open("xb") as file:
            wanted.part.copy(entry, file)


def _set_mode_and_time(path: Path, wanted: _Wanted) -> None:
    if wanted.entry.kind in ("file", "folder"):
        path.chmod(wanted.entry.mode)
    if wanted.time is not None:
        os.utime(path, ns=(wanted.time, wanted.time), follow_symlinks=False)
