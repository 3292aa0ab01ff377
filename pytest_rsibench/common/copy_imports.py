"""Has Python import a repository's modules from the copy of one revision. It is not public.

A project is often installed too, and then its name leads to the working tree or to site-packages,
whichever revision is meant. `CopyFinder` lets Python look for a module as usual, and takes the
copy's in its place if what was found is the repository's.

A version's fork server and its system's process call `install`. The main process also saves this
file beside each copy as `sitecustomize.py`, for every Python that the system starts. That may be an
older one with other packages, so this file uses the standard library alone.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

DESCRIPTION = "copy.json"
_INSTALLED = {"site-packages", "dist-packages", "lib-dynload"}
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent


def is_installed(path: Path) -> bool:
    """Whether it belongs to an environment, which may well lie in the repository."""
    return not _INSTALLED.isdisjoint(path.parts) or _is_in(path, _STANDARD_LIBRARY)


def is_environment(folder: Path) -> bool:
    """Whether it is a virtual environment, or one of conda's."""
    return any(map(os.path.exists, (folder / "pyvenv.cfg", folder / "conda-meta")))


def distribution_key(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


class CopyFinder:
    """`folder` holds the description that `experiment.git_imports` wrote of the copy."""

    def __init__(self, folder: Path) -> None:
        described = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
        self.folder = folder
        self.repository = Path(described["repository"])
        self.copy = Path(described["copy"])
        self.ignored = [self.repository / name for name in described["ignored"]]
        """What git ignores in the working tree, apart from dependencies."""
        self.dependencies = [self.repository / name for name in described["dependencies"]]
        self._modules: dict[str, str] = described["modules"]
        self._usual: set[str] = set(described["usual"])
        self._of_any_version: set[str] = set(described["of_any_version"])
        self._distributions: set[str] = set(described["distributions"])

    def is_in_working_tree(self, path: Path) -> bool:
        """Whether it is a file of the project's own, of which each version has its copy."""
        if not _is_in(path, self.repository) or _is_in(path, self.copy) or is_installed(path):
            return False
        return not any(_is_in(path, folder) for folder in self.dependencies)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] == "pytest_rsibench":
            return None  # Both ends of a channel must be the same release.
        found = self._found_by_others(name, path, target)
        if found is None:
            return self._in_copy(name) if name in self._usual else None
        if found.origin is None and found.submodule_search_locations is not None:
            return self._namespace(name, found)
        if not found.has_location or found.origin is None:
            return found
        file = Path(found.origin).resolve()
        if self.is_in_working_tree(file):
            own = self._same_file_in_copy(name, file) or self._in_copy(name)
        elif name in self._of_any_version and self._was_installed_from_here(name, file):
            own = self._in_copy(name)
        else:
            return found
        if own is None:
            # To return None would have the next finder import the other revision's file.
            raise ModuleNotFoundError(
                f"No module named {name!r} in this version. {file} is not used in its place, since "
                "git does not track it in this revision",
                name=name,
            )
        return own

    def _found_by_others(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        # Only those after this one are asked, since a finder in front of it may ask all others too.
        finders: list[object] = list(sys.meta_path)
        for finder in finders[finders.index(self) + 1 :]:
            find_spec = getattr(finder, "find_spec", None)
            found: ModuleSpec | None = find_spec and find_spec(name, path, target)
            if found is not None:
                return found
        return None

    def _in_copy(self, name: str, others: Sequence[str] = ()) -> ModuleSpec | None:
        """`others` are further folders that hold parts of a namespace package."""
        if name not in self._modules:
            return None
        return PathFinder.find_spec(name, [str((self.copy / self._modules[name]).parent), *others])

    def _same_file_in_copy(self, name: str, file: Path) -> ModuleSpec | None:
        own = self.copy / file.relative_to(self.repository)
        return spec_from_file_location(name, own) if own.is_file() else None

    def _namespace(self, name: str, found: ModuleSpec) -> ModuleSpec:
        """Put the copy's part of the package first, so that its data files are the copy's too."""
        others = []
        for folder in map(Path, found.submodule_search_locations or ()):
            if folder.is_absolute() and not self.is_in_working_tree(folder.resolve()):
                others.append(str(folder.parent))
        own = self._in_copy(name, others)
        # A file such as google.py is no part of another project's package of that name.
        if own is None or own.submodule_search_locations is None:
            return found
        return own if own.origin is None or name in self._usual else found

    def _was_installed_from_here(self, name: str, file: Path) -> bool:
        """A file of the repository may have the name of another project's module, as openai.py."""
        if _INSTALLED.isdisjoint(file.parts):
            if _is_in(file, self.copy) or _is_in(file, _STANDARD_LIBRARY):
                return False
        elif "lib-dynload" in file.parts:
            return False
        depth = name.count(".") + (file.stem == "__init__")
        folder = file.parents[min(depth, len(file.parents) - 1)]
        owner = _distribution_with(file.relative_to(folder), folder)
        if owner is None or distribution_key(owner.stem.partition("-")[0]) in self._distributions:
            return True
        source = re.escape(self.repository.as_uri())
        return re.search(f'"{source}[/"]', _text(owner / "direct_url.json")) is not None


def _distribution_with(file: Path, folder: Path) -> Path | None:
    """The metadata of the distribution that installed a file below `folder`."""
    for metadata in folder.glob("*.dist-info"):
        if f"\n{file}," in "\n" + _text(metadata / "RECORD"):
            return metadata
    # Packages of the operating system list no files.
    top = file.parts[0].partition(".")[0]
    for metadata in folder.glob("*-info"):
        names = [metadata.stem.partition("-")[0], *_text(metadata / "top_level.txt").split()]
        if top in names:
            return metadata
    return None


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _is_in(path: Path, folder: Path) -> bool:
    return path.parts[: len(folder.parts)] == folder.parts


_current: CopyFinder | None = None


def install(folder: Path) -> None:
    global _current
    # A process that the system starts may have one already, from `sitecustomize`.
    sys.meta_path[:] = [one for one in sys.meta_path if type(one).__name__ != CopyFinder.__name__]
    _current = CopyFinder(folder)
    sys.meta_path.insert(0, _current)


def current() -> CopyFinder | None:
    """The finder of this process, if it runs a version from git."""
    return _current


def _run_other_sitecustomize(folder: Path) -> None:
    """Python imports only the first module of that name, and the environment may have its own."""
    others = [entry for entry in sys.path if Path(entry) != folder]
    found = PathFinder.find_spec("sitecustomize", others)
    if found is not None and found.loader is not None:
        found.loader.exec_module(module_from_spec(found))


if __name__ == "sitecustomize":
    install(Path(__file__).parent)
    _run_other_sitecustomize(Path(__file__).parent)
