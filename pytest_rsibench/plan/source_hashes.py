"""Finds and hashes the source files of a system, a suite or a check, to detect changes.

The probes hash them in a job before the run. The main process compares the hashes when a run is
resumed, and again when it ends. The user's checks are hashed where pytest collects them.
"""

import ast
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PLUGIN = Path(__file__).resolve().parents[1]
_LIBRARIES = {Path(sysconfig.get_path(key)).resolve() for key in ("stdlib", "platstdlib")}
LIBRARY_FOLDERS = tuple(f"{folder}{os.sep}" for folder in (_PLUGIN, *_LIBRARIES))
"""How the paths of the plugin's and the standard library's files begin."""
MISSING = "missing"
_LARGEST_HASHED_WHOLE = 64 * 2**20
_SAMPLES, _SAMPLE_BYTES = 256, 2**16


def source_files(start: Iterable[Path], folders: Iterable[Path] = ()) -> list[Path]:
    """The given files and all that they import, third-party packages and this one aside.

    It reads the imports without running them, so that one inside a function counts too. It
    looks for them on the import path, and in `folders`.
    """
    own_folders = [folder for entry in sys.path if is_own(folder := Path(entry).resolve())]
    own_folders += folders
    found: set[Path] = set()
    pending = [file.resolve() for file in start]
    while pending:
        file = pending.pop()
        if file not in found and file.is_file() and not is_plugins(file):
            found.add(file)
            pending.extend(_imports(file, own_folders) if file.suffix == ".py" else ())
    return sorted(found)


def hash_files(files: Iterable[Path]) -> dict[str, str]:
    """Each file's SHA-256, by path."""
    hashes = {}
    for file in files:
        try:
            with file.open("rb") as content:
                hashes[str(file)] = hashlib.file_digest(content, "sha256").hexdigest()
        except OSError:
            hashes[str(file)] = MISSING
    return hashes


class Stamp(NamedTuple):
    """What the file system says of a file. While that stays the same, so does the content."""

    size: int
    modified: int
    status_changed: int
    inode: int
    device: int


def stamp_of(path: str | Path) -> Stamp | None:
    """The file's stamp, or None if it cannot be reached."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return Stamp(
        status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev
    )


def hash_opened_file(file: Path) -> str:
    """The hash of a file that the system opened. It is read again only if its stamp has changed."""
    return _hash_once(file, stamp_of(file))


@cache
def _hash_once(file: Path, stamp: object) -> str:
    """A large file, such as a model's weights, is known by its size and by samples of it.

    The system's call is in flight while its job hashes, and the time counts towards its timeout.
    """
    try:
        if not file.is_file():  # To open a pipe would take what was meant for the system.
            return MISSING
        size = file.stat().st_size
        if size <= _LARGEST_HASHED_WHOLE:
            return hash_files([file])[str(file)]
        sha256 = hashlib.sha256(str(size).encode())
        with file.open("rb") as content:
            for number in range(_SAMPLES):
                content.seek((size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
                sha256.update(content.read(_SAMPLE_BYTES))
    except OSError:
        return MISSING
    return sha256.hexdigest()


def combined_hash(hashes: Mapping[str, str]) -> str:
    """One hash for a set of files. It depends on their contents, and not on their paths."""
    return hashlib.sha256("".join(sorted(hashes.values())).encode()).hexdigest()


def evaluator_hash(suite: Mapping[str, str], checks: Mapping[str, Mapping[str, str]]) -> str:
    """One hash for the suite's files and for those of the checks of each axis of the user's.

    With no such checks it is the suite's own hash, which is what scoring 2 and 3 recorded.
    """
    if not checks:
        return combined_hash(suite)
    of_checks = {path: sha256 for files in checks.values() for path, sha256 in files.items()}
    return combined_hash({"suite": combined_hash(suite), "checks": combined_hash(of_checks)})


def changed_files(hashes: Mapping[str, str]) -> list[str]:
    """The files that no longer have these hashes."""
    now = hash_files(map(Path, hashes))
    return [path for path in hashes if now[path] != hashes[path]]


def is_plugins(file: Path) -> bool:
    """The plugin's files change with every upgrade, which must not stop a run from resuming."""
    return file.is_relative_to(_PLUGIN)


def is_own(folder: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(folder.parts)
    return not installed and not any(folder.is_relative_to(library) for library in _LIBRARIES)


def _imports(file: Path, own_folders: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    top = file
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, level = [alias.name for alias in node.names], 0
        elif isinstance(node, ast.ImportFrom):
            names, level = [f"{node.module or ''}.{a.name}" for a in node.names], node.level
        else:
            continue
        for parts in (name.strip(".").split(".") for name in names):
            if level:
                folders = list(file.parents[level - 1 : level])
            elif parts[0] == top.name:
                folders = [top.parent]
            else:
                folders = own_folders
            for folder in folders:
                for depth in range(1, len(parts) + 1):
                    stem = folder.joinpath(*parts[:depth])
                    yield from (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")
