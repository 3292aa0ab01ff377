"""Finds the versions that `--rsi-history` names, and stores them as the system's states.

It runs in the main process. A version's state lists its files by their content. Of the files
themselves the run keeps only the small texts that changed, for the diffs that `show` prints.
"""

import glob
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_rsibench.common.failures import printable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.git_versions import Repository
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.kinds import History, Kind
from pytest_rsibench.plan.versions import Tree, Version
from pytest_rsibench.store.entries import Cycle
from pytest_rsibench.store.state import digest
from pytest_rsibench.store.store import Store
from pytest_rsibench.store.version_files import content_of, files_of

_SEED = "{seed}"
_MOST_VERSIONS = 1000


class FoundHistory(NamedTuple):
    kind: History
    seeds: tuple[int, ...]
    blobs: list[bytes]
    """What the run's folder needs of the versions."""


def read_history(given: Options, runs_folder: Path) -> FoundHistory:
    """The history that the options name. Raises InputError for one that does not fit a history."""
    entries = [str(entry) for entry in given.read("history")]
    if given.read("cluster") and any(entry.startswith("git:") for entry in entries):
        raise InputError(
            f"{given.spell('history')}=git:... needs this machine's repository, which a cluster's "
            f"workers do not have. Leave out {given.spell('cluster')}, or name the versions' files."
        )
    of_training = [name for name in ("cycles", "budget") if given.given.get(name) is not None]
    if given.read("protocol") == "reported":
        of_training.append("protocol")
    if of_training:
        raise InputError(
            f"{given.spell(of_training[0])} has no meaning with {given.spell('history')}, where "
            "nothing is trained. Leave it out."
        )
    runs, blobs = _find_runs(entries, given.home("history") or given.root, runs_folder)
    if None in runs:
        # Further seeds only sample the same versions again, so there is one unless more are asked.
        first = given.read("first_seed")
        samples = given.read("seeds") if given.text("seeds") else 1
        kind = History(runs, stops_early=given.read("stop_early"))
        return FoundHistory(kind, tuple(range(first, first + samples)), blobs)
    if given.given.get("seeds") is not None or given.given.get("first_seed") is not None:
        raise InputError(
            f"With {{seed}} in {given.spell('history')}, the seeds are the runs that are found. "
            f"Leave out {given.spell('seeds')} and {given.spell('first_seed')}."
        )
    return FoundHistory(History(runs), tuple(seed for seed in runs if seed is not None), blobs)


def store_given_states(store: Store, kind: Kind, seeds: Sequence[int], blobs: list[bytes]) -> None:
    """Log the states that a run is given, where training logs those that it makes.

    `show`, `export` and `rescore` then read every kind of run alike. Earlier lines stay.
    """
    for blob in blobs:
        store.put(blob)
    for seed in seeds:
        log = store.trial(SYSTEM.name, seed)
        states = kind.given_states(seed)
        if states:
            log.drop_partial_line()
            for number in range(len(log.read()), len(states)):
                log.append(Cycle(number, states[number]))


def _find_runs(
    entries: Sequence[str], root: Path, runs_folder: Path
) -> tuple[dict[int | None, tuple[Version, ...]], list[bytes]]:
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
    if max(lengths.values()) < 2:
        raise InputError(
            "--rsi-history names one version only, and there is nothing to compare it with. Give "
            "the option again for each further version, oldest first."
        )
    return runs, list(finder.blobs)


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
            paths = files_of(value)
            now = {file: content_of(path) for file, path in paths.items()}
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
