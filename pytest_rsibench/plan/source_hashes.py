"""Finds and hashes the source files of a system or a suite, so that changes are detected.

The probes hash them in a job before the run. The main process compares the hashes when a run is
resumed, and again when it ends.
"""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_PLUGIN = Path(__file__).resolve().parents[1]
_LIBRARIES = {Path(sysconfig.get_path(key)).resolve() for key in ("stdlib", "platstdlib")}


def source_files(start: Iterable[Path]) -> list[Path]:
    """The given files and all that they import, third-party packages and this one aside.

    It reads the imports without running them, so that one inside a function counts too.
    """
    own_folders = [folder for entry in sys.path if is_own(folder := Path(entry).resolve())]
    found: set[Path] = set()
    pending = [file.resolve() for file in start]
    while pending:
        file = pending.pop()
        # The plugin's files change with every upgrade, which must not stop a run from resuming.
        if file not in found and file.is_file() and not file.is_relative_to(_PLUGIN):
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
            hashes[str(file)] = "missing"
    return hashes


def combined_hash(hashes: Mapping[str, str]) -> str:
    """One hash for a set of files. It depends on their contents, and not on their paths."""
    return hashlib.sha256("".join(sorted(hashes.values())).encode()).hexdigest()


def changed_files(hashes: Mapping[str, str]) -> list[str]:
    """The files that no longer have these hashes."""
    now = hash_files(map(Path, hashes))
    return [path for path in hashes if now[path] != hashes[path]]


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
