"""A part of a stored state, as files that people can read.

Only plain data is unpickled, so reading a run's folder never runs the code of a system.
"""

import json
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO, Literal, NamedTuple

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.secrets import HIDDEN
from pytest_rsibench.contract.errors import is_unicode
from pytest_rsibench.store.answers import Readable
from pytest_rsibench.store.listings import Entry, FilePart, Listing, file_part
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store

LARGEST = 16 * 2**20
"""Bytes. A larger part of plain data is left as a pickle."""


class StoredFile(NamedTuple):
    """A file or a link of a part. It may be too large to read whole."""

    part: FilePart
    entry: Entry


Content = bytes | StoredFile


class Part(NamedTuple):
    kind: Literal["text", "files", "data", "binary"]
    files: dict[str, Content]
    """The content, by what follows the part's name in a path, such as `.txt` or `/main.py`."""
    summary: str


def read_part(store: Store, name: str, *, brief: bool = False) -> Part:
    """The part with this hash. With `brief`, a large array in plain data is given by its shape."""
    part = file_part(store, name)
    return _pickled(store.get(name), brief) if part is None else _files(part)


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.entry.size


def hash_of(content: Content) -> str:
    return digest(content) if isinstance(content, bytes) else content.entry.content


def copy(content: Content, target: BinaryIO) -> None:
    if isinstance(content, bytes):
        target.write(content)
    else:
        content.part.copy(content.entry, target)


def _pickled(data: bytes, brief: bool) -> Part:
    size = f"{len(data):,} bytes"
    with suppress(plain_data.NotPlain):
        if len(data) <= LARGEST:
            value = plain_data.unpack(data)
            if isinstance(value, bytes | bytearray):
                return Part("binary", {".bin": bytes(value)}, f"{len(value):,} bytes")
            if isinstance(value, str) and is_unicode(value):
                return Part("text", {".txt": value.encode()}, f"{len(value):,} characters")
            plain = Readable(LARGEST if brief else None)(value)
            text = json.dumps(plain, indent=1, ensure_ascii=False)
            files: dict[str, Content] = {".json": f"{text}\n".encode()}
            if HIDDEN in text:
                return Part("data", files, f"{size}, with {HIDDEN} for what looks like one")
            if brief or _are_equal(plain, value):
                return Part("data", files, size)
            return Part(
                "data", {**files, ".pickle": data}, f"{size}; the .pickle beside it is exact"
            )
    return Part("binary", {".pickle": data}, f"a pickle of {size}")


def file_name(part: str) -> str:
    """A part's name with nothing in it that could lead out of a folder."""
    return re.sub(r"^\.|[^\w.-]", "_", part)[:100] or "_"


def _are_equal(plain: object, value: object) -> bool:
    with suppress(Exception):  # An array has no truth value.
        return (plain == value) is True
    return False


def _files(part: FilePart) -> Part:
    listing = part.listing
    files: dict[str, Content] = {}
    for entry in listing.entries:
        if entry.kind != "folder":
            files[_ending(entry.path, listing)] = StoredFile(part, entry)
    summary = "1 file" if len(files) == 1 else f"{len(files):,} files"
    if listing.pickle:
        files[".pickle"] = part.store.get(listing.pickle)
        summary += ", and the rest of the part in the .pickle beside them"
    return Part("files", files, summary)


def _ending(name: str, listing: Listing) -> str:
    """Files are named from the part's own path, or from `workdir` if it has several."""
    path = PurePosixPath(name)
    if listing.roots != [listing.path]:
        return f"/{path}"
    return path.suffix if name == listing.path else f"/{path.relative_to(listing.path)}"
