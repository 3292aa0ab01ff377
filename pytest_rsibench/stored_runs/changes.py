"""How one part of a state changed, as the lines of a diff."""

import difflib
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pytest_rsibench.common.failures import printable
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.store.answers import as_text
from pytest_rsibench.store.store import Store
from pytest_rsibench.store.version_files import LARGEST_TEXT
from pytest_rsibench.stored_runs.parts import Content, Part, StoredFile, hash_of, read_part, size_of

MOST_LINES = {"text": 200, "files": 200, "data": 8, "binary": 1}
"""The most lines of a diff that are shown at first, by the kind of its part."""

_MOST_COMPARED = 5000
"""Lines. Comparing takes time in proportion to their square."""
_LONGEST_LINE = 300
_LIKE_JSON = re.compile(r"[-+.\de]*|true|false|null")


class Change(NamedTuple):
    part: str
    kind: str
    lines: list[str]
    """Each starts with `+`, `-`, a space, or `@` for a remark."""
    left_out: int = 0


def change(
    store: Store, name: str, before: str | None, after: str | None, *, whole: bool = False
) -> Change:
    """`before` and `after` are content hashes, or None if the state had no such part."""
    old, new = (_load(store, blob) if blob else None for blob in (before, after))
    latest = new or old
    assert latest is not None
    kind = latest.kind
    if old and new and "binary" in (old.kind, new.kind):
        return Change(name, "binary", [f"@ was {old.summary}, and is now {new.summary}"])
    was, now = (part.files if part else {} for part in (old, new))
    lines = []
    if not new:
        lines.append("@ removed")
    elif not old:
        lines.append("@ added")
    for file in sorted(was.keys() | now.keys()):
        if kind != "binary" and _identity(was.get(file)) != _identity(now.get(file)):
            lines += [f"@ {printable(file[1:])}"] if file.startswith("/") else []
            lines += _file_diff(was.get(file, b""), now.get(file, b""), is_data=kind == "data")
    lines = lines or [f"@ changed within what is not shown ({latest.summary})"]
    most = len(lines) if whole else MOST_LINES[kind]
    return Change(name, kind, lines[:most], max(len(lines) - most, 0))


def _load(store: Store, blob: str) -> Part:
    return read_part(store, blob, brief=True)


def _identity(content: Content | None) -> object:
    """What is equal for two files if nothing in them needs showing."""
    if isinstance(content, StoredFile):
        return content.entry.kind, content.entry.mode, content.entry.content
    return content


def _file_diff(before: Content, after: Content, *, is_data: bool) -> list[str]:
    if isinstance(before, StoredFile) and isinstance(after, StoredFile):
        was, now = before.entry.mode, after.entry.mode
        if hash_of(before) == hash_of(after) and was != now:
            return [f"@ the mode was {was:o}, and is now {now:o}"]
    if max(size_of(before), size_of(after)) > LARGEST_TEXT:
        return [_not_compared(size_of(before), size_of(after))]
    return _diff(_bytes(before), _bytes(after), is_data=is_data)


def _bytes(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    if content.entry.kind == "file":
        return content.part.read(content.entry)
    return printable(f"a link to {content.entry.content}").encode()


def _not_compared(before: int, after: int) -> str:
    return f"@ large or binary: {before:,} bytes, and now {after:,}"


def _diff(before: bytes, after: bytes, *, is_data: bool) -> list[str]:
    old, new = _lines(before, is_data), _lines(after, is_data)
    # With indices, one insertion would change every later line. Without, a move cannot be read.
    if is_data and old and new and len(old) == len(new):
        old, new = _lines(before, is_data, indexed=True), _lines(after, is_data, indexed=True)
    if old is None or new is None:
        return [_not_compared(len(before), len(after))]
    lines = list(difflib.unified_diff(old, new, n=int(not is_data), lineterm=""))[3:]
    if not is_data:
        return ["@ ..." if line.startswith("@@") else line for line in lines]
    # A key's old value is put right above its new one.
    places: dict[str, list[str]] = {}
    for line in (line for line in lines if not line.startswith("@@")):
        places.setdefault(line[1:].rpartition(" = ")[0], []).append(line)
    return [line for some in places.values() for line in some]


def _lines(content: bytes, is_data: bool, indexed: bool = False) -> list[str] | None:
    if b"\0" in content:
        return None
    try:
        text = without_secrets(content.decode())
    except UnicodeDecodeError:
        return None
    whole: Iterable[str] = text.splitlines()
    if is_data:
        with suppress(ValueError):  # The part was text, or absent, before it was data.
            whole = _flattened(json.loads(text), indexed)
    lines = [piece for line in whole for piece in _pieces(line)]
    return lines if len(lines) <= _MOST_COMPARED else None


def _flattened(value: object, indexed: bool, path: str = "") -> Iterator[str]:
    """A line for each value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, indexed, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(item, indexed, f"{path}[{index}]" if indexed else path)
    else:
        is_ambiguous = isinstance(value, str) and _LIKE_JSON.fullmatch(value)
        for line in (json.dumps(value) if is_ambiguous else as_text(value)).splitlines():
            yield f"{path} = {line}" if path else line


def _pieces(line: str) -> list[str]:
    """A prompt is often one long line. By sentences, an edit at its end can still be seen."""
    if len(line) <= _LONGEST_LINE:
        return [line]
    sentences = re.split(r"(?<=[.!?]) ", line)
    return [piece for sentence in sentences for piece in textwrap.wrap(sentence, _LONGEST_LINE)]
