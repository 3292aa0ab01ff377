"""Works out which Python modules a repository has, so that each revision imports its own.

`history` calls it in the main process, once the revisions are copied. It leaves a description
beside each copy, which `common.copy_imports` reads in the processes that run that version.
"""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rsibench.common import copy_imports
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.git_versions import Repository
from pytest_rsibench.plan.limits import ImportContext
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.versions import Tree
from pytest_rsibench.store.version_files import entries_of

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("src", "lib", "python", ".")
_DECLARED_NAME = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""", re.IGNORECASE)
_DECLARED_FOLDER = re.compile(r"[\w./-]+")


@dataclass
class _Modules:
    """What can be imported from one revision."""

    places: dict[str, Path] = field(default_factory=dict)
    """The file or folder of each module and package, by its dotted name."""
    usual: set[str] = field(default_factory=set)
    """Those that lie where projects keep their code, and not, say, among a test's fixtures."""
    distributions: set[str] = field(default_factory=set)
    """The names under which its projects may be installed."""


def prepare_imports(
    repository: Repository, trees: Sequence[Tree], system: Reference, context: ImportContext
) -> None:
    """Make the copies ready to be imported from. `trees` are oldest first."""
    working = _modules_of(repository.top, repository.working_files())
    _refuse_code_that_is_not_imported(system, trees)
    _add_system_file(system, trees, working, context)
    of_trees = [_modules_of_copy(tree) for tree in trees]
    names: set[str] = set()
    distributions: set[str] = set()
    for modules in (working, *of_trees):
        names.update(modules.places)
        distributions.update(modules.distributions)
    for tree, modules in zip(trees, of_trees, strict=True):
        described = {
            "repository": str(tree.repository),
            "copy": str(tree.copy),
            "ignored": list(map(str, repository.ignored)),
            "dependencies": list(map(str, repository.dependencies)),
            "modules": {name: str(place) for name, place in modules.places.items()},
            "usual": sorted(modules.usual),
            "of_any_version": sorted(names),
            "distributions": sorted(distributions),
        }
        tree.startup.mkdir()
        (tree.startup / copy_imports.DESCRIPTION).write_text(json.dumps(described))
        shutil.copy(copy_imports.__file__, tree.startup / "sitecustomize.py")


def _refuse_code_that_is_not_imported(system: Reference, trees: Sequence[Tree]) -> None:
    """A class from a script, a conftest.py or a function is sent to every version as it is now."""
    name = getattr(sys.modules.get(system.module), "__file__", None)
    if system.pickled is None or name is None:
        return
    file = Path(name).resolve()
    is_local = "<" in system.text  # Its name has <locals> or <lambda>.
    if not is_local and system.module != "__main__" and file.name != "conftest.py":
        return
    copies = filter(Path.is_file, (tree.place_of(file) for tree in trees))
    if len({copy.read_bytes() for copy in copies}) > 1:
        raise InputError(
            f"The system is defined in {file}, which differs between the revisions. It cannot be "
            "imported by name, so every version would run today's code. Move it to the top level "
            "of a module that can be imported."
        )


def _add_system_file(
    system: Reference, trees: Sequence[Tree], working: _Modules, context: ImportContext
) -> None:
    """Give the working tree's file of the system to the revisions from before it was written."""
    file = _system_file(system, trees[0].repository, working, context)
    if file is None:
        return
    for tree in trees:
        place = tree.place_of(file)
        # A revision that has deleted the file again does not get it.
        if place.exists() or system.module in _modules_of_copy(tree).usual:
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, place)


def _system_file(
    system: Reference, top: Path, working: _Modules, context: ImportContext
) -> Path | None:
    if system.pickled:
        return None
    if system.module.endswith(".py"):
        files = [context.root / Path(system.module).expanduser()]
    else:
        places = [
            context.root / one / system.module.replace(".", "/") for one in context.import_path
        ]
        if system.module in working.places:
            places.append(top / working.places[system.module].with_suffix(""))
        files = []
        for place in places:
            files += [place / "__init__.py", Path(f"{place}.py")]
    for file in map(Path.resolve, files):
        if file.is_file() and file.is_relative_to(top) and not copy_imports.is_installed(file):
            return file
    return None


def _modules_of_copy(tree: Tree) -> _Modules:
    entries = entries_of(tree.copy, tree.borrowed)
    return _modules_of(tree.copy, (path.relative_to(tree.copy) for path in entries))


def _modules_of(top: Path, paths: Iterable[Path]) -> _Modules:
    """`paths` are relative to `top`, and so are the places that it returns."""
    files = sorted(paths, key=lambda path: (len(path.parts), path))
    sources = [file for file in files if file.suffix == ".py"]
    packages = dict.fromkeys(file.parent for file in sources if file.name == "__init__.py")
    modules = _Modules()
    usual = [Path(name) for name in _SOURCE_FOLDERS]
    declared = []
    for file in files:
        if file.name in _PACKAGING_FILES and (top / file).is_file():
            text = (top / file).read_text(errors="replace")
            names = _DECLARED_NAME.findall(text)
            modules.distributions.update(map(copy_imports.distribution_key, names))
            usual += [file.parent / name for name in _SOURCE_FOLDERS]
            # Each build tool has its own setting for this, so any folder that is named may be it.
            declared += [file.parent / word for word in _DECLARED_FOLDER.findall(text)]
    for root in dict.fromkeys(usual):
        _add_modules(modules, root, root, sources)
    modules.usual.update(modules.places)
    folders = {folder for file in sources for folder in file.parents}
    for root in dict.fromkeys(declared):
        if root in folders and root not in packages:
            _add_modules(modules, root, root, sources)
    for package in packages:
        if package.parent not in packages:
            _add_modules(modules, package.parent, package, sources)
    return modules


def _add_modules(modules: _Modules, root: Path, folder: Path, sources: Sequence[Path]) -> None:
    """Add the modules below `folder`, under the names that they have with `root` on the path."""
    for file in sources:
        if file.parts[: len(folder.parts)] != folder.parts:
            continue
        parts = file.parts[len(root.parts) :]
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length]).removesuffix(".py")
            if name not in modules.places:
                modules.places[name] = root.joinpath(*parts[:length])
