"""Finds the versions that `--rsi-history` names, and stores them as the system's states.

It runs in the main process. A version's state lists its files by their content. Of the files
themselves the run keeps only the small texts that changed, for the diffs that `show` prints.
"""

import glob
import hashlib
import pickle
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rsibench.common.failures import printable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.git_versions import Repository
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.versions import PART, History, Tree, Version
from pytest_rsibench.store.entries import Cycle
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store
from pytest_rsibench.stored_runs.changes import LARGEST

_SEED = "{seed}"
_MOST_VERSIONS = 1000


@dataclass(frozen=True)
class FoundHistory:
    history: History
    blobs: list[bytes] = field(repr=False)
    """What the run's folder needs of the versions."""

    def store_in(self, store: Store, seeds: Sequence[int]) -> None:
        """Write each seed's trial, in which a cycle is a version. Earlier lines stay."""
        for blob in self.blobs:
            store.put(blob)
        for seed in seeds:
            log = store.trial(SYSTEM.name, seed)
            log.drop_partial_line()
            stored = len(log.read())
            for number, version in list(enumerate(self.history.at(seed)))[stored:]:
                log.append(Cycle(number, {PART: version.digest}))


def find_history(entries: Sequence[str], root: Path, runs_folder: Path) -> FoundHistory:
    """Raises InputError unless the entries name two versions or more, as many in every run."""
    finder = _Finder(root, runs_folder)
    runs = {seed: finder.versions(entries, seed) for seed in _seeds(entries, root)}
    lengths = {seed: len(versions) for seed, versions in runs.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"seed {seed} has {length}" for seed, length in lengths.items())
        raise InputError(
            f"--rsi-history: the runs have different numbers of versions ({listed}). Name the "
            "versions that every run has."
        )
    history = History(runs)
    if history.length < 2:
        raise InputError(
            "--rsi-history names one version only, and there is nothing to compare it with. Give "
            "the option again for each further version, oldest first."
        )
    return FoundHistory(history, list(finder.blobs))


def _seeds(entries: Sequence[str], root: Path) -> list[int | None]:
    """The seeds for which an entry with {seed} matches anything. With no such entry, only None."""
    seeds: set[int] = set()
    for entry in filter(_is_per_seed, entries):
        pattern = re.compile(_as_regex(str(Path(entry).expanduser())))
        found = map(pattern.fullmatch, _matches(entry.replace(_SEED, "[0-9]*"), root, entry))
        seeds |= {int(match["seed"]) for match in found if match}
        if not seeds:
            raise InputError(f"--rsi-history: nothing matches {entry}. {_SEED} stands for digits.")
    return [*sorted(seeds)] or [None]


def _is_per_seed(entry: str) -> bool:
    return _SEED in entry and not entry.startswith(("git:", "name:"))


def _as_regex(pattern: str) -> str:
    """A glob as a regular expression, with a group for the seed."""
    wildcards = {"*": "[^/]*?", "**": ".*?", "?": "[^/]", _SEED: r"(?P<seed>\d+)"}
    parts = []
    for piece in re.split(r"(\*\*|[*?]|\[[^]]+\]|\{seed\})", pattern):
        is_set = piece.startswith("[") and piece.endswith("]")
        parts.append(
            piece.replace("[!", "[^") if is_set else wildcards.get(piece, re.escape(piece))
        )
        if piece == _SEED:
            wildcards[_SEED] = "(?P=seed)"
    return "".join(parts)


def _matches(pattern: str, root: Path, entry: str) -> list[str]:
    """The paths that match a pattern, in natural order, so that step-2 comes before step-10."""
    pattern = str(Path(pattern).expanduser())
    if (root / pattern).exists():
        return [pattern]
    found = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    if not found:
        raise InputError(
            f"--rsi-history: nothing matches {entry} in {root}. Name a file, a folder or a glob, "
            "or write git:REV or name:TEXT."
        )
    return sorted(found, key=_natural)


def _natural(name: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)
    ]


class _Finder:
    def __init__(self, root: Path, runs_folder: Path) -> None:
        self._root, self._runs_folder = root, runs_folder
        self.blobs: dict[bytes, None] = {}

    def versions(self, entries: Sequence[str], seed: int | None) -> tuple[Version, ...]:
        versions, before = [], None
        for name, value, tree in (one for entry in entries for one in self._expand(entry, seed)):
            paths = _files(value)
            now = {file: _content(path) for file, path in paths.items()}
            if isinstance(value, str):
                now = {"": pickle.dumps(value, 5)}
            changed = [file for file in now if before is not None and before.get(file) != now[file]]
            differing = set(now.items()) ^ set((before or now).items())
            part = pickle.dumps({file: digest(now[file]) for file in sorted(now)}, 5)
            self.blobs |= dict.fromkeys([part, *(content for _, content in differing)])
            new_files = tuple(paths[file] for file in changed if file in paths)
            versions.append(Version(printable(name), digest(part), value, tree, new_files))
            before = now
        return tuple(versions)

    def _expand(self, entry: str, seed: int | None) -> list[tuple[str, Path | str, Tree | None]]:
        """The name, the value and any tree of each version that an entry stands for."""
        if entry.startswith("name:"):
            text = entry.removeprefix("name:")
            return [(text if len(text) <= 60 else f"{text[:57]}...", text, None)]
        if entry.startswith("git:"):
            repository = Repository(self._root)
            revisions = repository.revisions(entry.removeprefix("git:"))
            _check_count(entry, len(revisions))
            trees = [
                (name, repository.copy(commit, self._runs_folder)) for name, commit in revisions
            ]
            return [(name, tree.copy, tree) for name, tree in trees]
        names = _matches(entry.replace(_SEED, "[0-9]*"), self._root, entry)
        if _is_per_seed(entry):
            pattern = re.compile(_as_regex(str(Path(entry).expanduser())))
            matches = filter(None, map(pattern.fullmatch, names))
            names = [match[0] for match in matches if int(match["seed"]) == seed]
        _check_count(entry, len(names))
        return [(name, (self._root / name).resolve(), None) for name in names]


def _check_count(entry: str, versions: int) -> None:
    if versions > _MOST_VERSIONS:
        raise InputError(
            f"--rsi-history: {entry} names {versions:,} versions, and the limit is "
            f"{_MOST_VERSIONS:,}. Name fewer."
        )


def _files(value: Path | str) -> dict[str, Path]:
    """A folder's files by their place in it. A single file is known by its content alone."""
    if isinstance(value, str):
        return {}
    if not value.is_dir():
        return {"": value}
    files = (path for path in value.rglob("*") if path.is_file())
    places = ((path.relative_to(value), path) for path in files)
    return {
        printable(str(place)): path
        for place, path in places
        if {"__pycache__", ".git"}.isdisjoint(place.parts)
    }


def _content(path: Path) -> bytes:
    """A small text as it is stored for diffs. Any other file is described by its size and hash."""
    try:
        size = path.stat().st_size
        if size <= LARGEST:
            with suppress(UnicodeDecodeError):
                return pickle.dumps(path.read_bytes().decode(), 5)
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"--rsi-history: cannot read {path}: {error.strerror}.") from None
    return pickle.dumps(f"{size:,} bytes, with the hash {sha256[:32]}", 5)
