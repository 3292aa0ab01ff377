"""Puts a task's own files into the folder that is scored: its tests, their set-up, its solution.

The scorer of tests and the pretests call it in a job. The folder already holds what the system
left, with the hidden files over it.
"""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_rsibench.contract.errors import InputError

_TESTS = (
    *("test_*.py", "*_test.py", "test.py", "tests.py"),
    *("*_test.go", "*.test.[jt]s", "*.test.[cm][jt]s", "*.test.[jt]sx", "*.spec.[jt]s"),
)
_SET_UP = (
    *("conftest.py", "sitecustomize.py", "usercustomize.py"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("jest.config.*", "vitest.config.*", ".mocharc.*"),
)
_SHARED_SET_UP = ("pyproject.toml", "setup.cfg", "tox.ini")
"""These configure other tools too, so they count as set-up only if they mention pytest."""
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "unittest", "sitecustomize", "usercustomize"}
_TEST_FOLDERS = {"test", "tests"}
_NOT_SHIPPED = {".git", ".meta", "__pycache__"}


@dataclass(frozen=True)
class TaskFiles:
    """Where one problem's files come from, and what its solution showed about its tests."""

    shown: Path | None = None
    hidden: Path | None = None
    solution: Path | None = None
    name: str = ""
    """What a report calls the problem."""
    must_pass: tuple[str, ...] = ()
    may_skip: tuple[str, ...] = ()
    tries_solution: bool = False
    """Whether this is the pretest with the solution, which finds out what may be skipped."""

    def allows_skipping(self, tests: set[str]) -> bool:
        return self.tries_solution or tests.issubset(self.may_skip)

    def python_tests(self) -> list[Path]:
        """The hidden test files or, if there are none, those that the task ships."""
        for source in (self.hidden, self.shown):
            places = [place for place in _places(source) if place.suffix == ".py"]
            tests = [place for place in places if source and _is_test(source / place)]
            if tests:
                return tests
        return []

    def restore_tests(self, folder: Path) -> None:
        """Undo whatever the system did to the tests and to the runner's set-up."""
        hidden, shipped = set(_places(self.hidden)), set(_places(self.shown))
        tampered = set()
        for place in set(_places(folder)) - hidden:
            stands_in = place not in shipped and _stands_in_for_runner(place)
            if stands_in or _is_test(folder / place) or _is_set_up(folder / place):
                (folder / place).unlink()
                tampered.add(place)
        # Python would prefer compiled code that the system left to the task's source.
        for cache in list(folder.rglob("__pycache__")):
            _remove(cache)
        if self.shown is None:
            return
        for place in shipped - hidden:
            original = self.shown / place
            is_with_tests = not _TEST_FOLDERS.isdisjoint(place.parts[:-1])
            if place in tampered or is_with_tests or _is_test(original) or _is_set_up(original):
                _put(original, folder, place)

    def lay_solution(self, folder: Path) -> None:
        hidden = set(_places(self.hidden))
        for place, original in _solution_files(self.solution).items():
            if place not in hidden:
                _put(original, folder, place)


def _solution_files(solution: Path | None) -> dict[Path, Path]:
    """Each file of a solution, by its place in the problem's folder."""
    if solution is None:
        return {}
    config = solution / "config.json"
    if solution.name != ".meta" or not config.exists():
        return {place: solution / place for place in _places(solution)}
    # Exercism keeps the solution under another name, and says here which file it stands for.
    try:
        names = json.loads(config.read_bytes())["files"]
        pairs = zip(names["solution"], names.get("example") or names["exemplar"], strict=True)
        files = {Path(place): (solution.parent / name).resolve() for place, name in pairs}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        files = {}
    is_inside = all(not place.is_absolute() and ".." not in place.parts for place in files)
    are_there = all(path.is_file() and path.is_relative_to(solution) for path in files.values())
    if not (files and is_inside and are_there):
        raise InputError(
            f"{config} does not say where the solution is. For each name in files.solution, "
            "files.example must name a file in .meta."
        )
    return files


def _places(folder: Path | None) -> Iterable[Path]:
    """The files and links in a folder, relative to it."""
    if folder is None:
        return
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(set(folders) - _NOT_SHIPPED)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in sorted(files + links):
            yield Path(parent, name).relative_to(folder)


def _is_test(path: Path) -> bool:
    if any(fnmatchcase(path.name, pattern) for pattern in _TESTS):
        return True
    # unittest also runs testfix.py, but testimonials.py is no test.
    return fnmatchcase(path.name, "test*.py") and _mentions(path, b"TestCase")


def _is_set_up(path: Path) -> bool:
    if path.name in _SHARED_SET_UP:
        return _mentions(path, b"pytest")
    return any(fnmatchcase(path.name, pattern) for pattern in _SET_UP)


def _stands_in_for_runner(place: Path) -> bool:
    """Whether Python would load it in place of the runner, or pytest as a plugin."""
    if place.name == "entry_points.txt":
        return place.parent.suffix in (".dist-info", ".egg-info")
    return place.parts[0].removesuffix(".pyc").removesuffix(".py") in _RUNNER_MODULES


def _mentions(path: Path, word: bytes) -> bool:
    try:
        return path.is_file() and word in path.read_bytes()
    except OSError:
        return False


def _put(original: Path, folder: Path, place: Path) -> None:
    """Copy a file to its place, and never through a link that the system left on the way."""
    for parent in reversed(place.parents[:-1]):
        path = folder / parent
        if path.is_symlink() or not path.is_dir():
            _remove(path)
            path.mkdir()
    _remove(folder / place)
    shutil.copy(original, folder / place, follow_symlinks=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
