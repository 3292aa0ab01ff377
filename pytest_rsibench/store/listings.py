"""The stored form of a part that has files: a listing, and each file's content under its own hash.

The listing's hash is the part's hash. Modification times are kept beside the listing and not in it,
so that they never make a part differ. Jobs write listings, and any process but the system's reads
them.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal, NamedTuple

import msgspec

from pytest_rsibench.common import plain_data
from pytest_rsibench.store.entries import State
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store

# A pickle starts with 0x80, so neither of these first bytes can be mistaken for one.
_LISTING = b"L"
FORMAT_1 = b"F"
"""Starts a part of format 1, in which one pickle held the content of all its files."""


class Entry(NamedTuple):
    path: str
    """Relative to `workdir`."""
    kind: Literal["file", "folder", "link", "workdir-link"]
    """A `workdir-link` was a link to a full path in `workdir`, and follows it to the new one."""
    mode: int = 0
    size: int = 0
    content: str = ""
    """A file's content hash, or a link's target."""


class Listing(NamedTuple):
    path: str
    """The part's value if it is a `Path`, relative to `workdir`. Otherwise empty."""
    pickle: str
    """The content hash of the part's pickle, if it holds paths among other things."""
    roots: list[str]
    """The places that the part covers. Whatever else is found in them is removed on restoring."""
    entries: list[Entry]
    """The files, folders and links of the part. Each folder comes before what it holds."""

    def encoded(self) -> bytes:
        # The standard library's JSON can hold file names that are not Unicode.
        return _LISTING + json.dumps(self, separators=(",", ":")).encode()


@dataclass(frozen=True)
class FilePart:
    """A stored part that has files."""

    store: Store
    listing: Listing
    contents: Mapping[str, bytes] = field(default_factory=dict)
    """By hash, the files of a part of format 1, which are not in the store on their own."""

    def copy(self, entry: Entry, target: BinaryIO) -> None:
        if entry.content in self.contents:
            target.write(self.contents[entry.content])
        else:
            self.store.copy(entry.content, target)

    def read(self, entry: Entry) -> bytes:
        """The whole content of a file, which the caller knows to be small."""
        buffer = io.BytesIO()
        self.copy(entry, buffer)
        return buffer.getvalue()


def file_part(store: Store, name: str) -> FilePart | None:
    """The part with this hash, or None if it is only a pickle."""
    converted = converted_parts(store)
    if name in converted:
        return FilePart(store, converted[name])
    start = store.first_byte(name)
    if start not in (_LISTING, FORMAT_1):
        return None
    data = store.get(name)[1:]
    if start == FORMAT_1:
        part = _of_format_1(store, data)
    else:
        part = FilePart(store, msgspec.convert(json.loads(data), Listing))
    # A run's folder may come from someone else, and restoring must never write outside workdir.
    paths = [*part.listing.roots, *(entry.path for entry in part.listing.entries)]
    if any(path.startswith("/") or ".." in PurePosixPath(path).parts for path in paths):
        raise store.damaged(name)
    return part


def _of_format_1(store: Store, data: bytes) -> FilePart:
    root, items = plain_data.unpack(data)
    entries, contents = [], {}
    for path, content, executable in items:
        if content is None:
            entries.append(Entry(path, "folder", 0o755))
        else:
            name = digest(content)
            contents[name] = content
            entries.append(Entry(path, "file", 0o755 if executable else 0o644, len(content), name))
    return FilePart(store, Listing(root, "", [root], entries), contents)


def converted_file(store: Store) -> Path:
    return store.blob("format-1.json")


def converted_parts(store: Store) -> dict[str, Listing]:
    """The listing of each part of format 1, by its old hash, once the run has been resumed."""
    path = converted_file(store)
    if not path.exists():
        return {}
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict[str, Listing])
    except (ValueError, msgspec.ValidationError):
        raise store.damaged(path.name) from None


def times_file(store: Store, name: str, seed: int) -> Path:
    """Holds each entry's modification time, from when this seed first reached the part."""
    return store.blob(f"{name}.seed{seed:03}.times")


def read_times(store: Store, name: str, seed: int, listing: Listing) -> dict[str, int]:
    """Nanoseconds, by path. Format 1 kept none."""
    path = times_file(store, name, seed)
    if not path.exists():
        return {}
    try:
        times = msgspec.json.decode(path.read_bytes(), type=list[int])
        return {entry.path: time for entry, time in zip(listing.entries, times, strict=True)}
    except (ValueError, msgspec.DecodeError):
        raise store.damaged(path.name) from None


def files_of(store: Store, state: State, seed: int) -> list[Path]:
    """Every file of the store that restoring this state may read. Some need not exist."""
    paths = [converted_file(store)]
    for name in state.values():
        paths.append(store.blob(name))
        part = file_part(store, name)
        if part is not None:
            paths.append(times_file(store, name, seed))
            paths += [store.blob(e.content) for e in part.listing.entries if e.kind == "file"]
            if part.listing.pickle:
                paths.append(store.blob(part.listing.pickle))
    return paths
