"""The manifest, run.json: all that a run's results depend on. A resume compares two of them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from pytest_rsibench.contract.pretest import Pretest
from pytest_rsibench.option_table import flag
from pytest_rsibench.plan.factory import Traits
from pytest_rsibench.plan.source_hashes import combined_hash

FORMAT = 2
"""Format 1 stored all the files of a `Path` part in one pickle."""


class SuiteIdentity(msgspec.Struct):
    split: dict[str, list[str]] = {}
    arguments: str | None = None
    rows_hash: str | None = None
    pretests: tuple[Pretest, ...] = ()
    """A resume takes these as they are, and so has the same problems."""
    groups_near_copies: bool = False
    """Whether any of a table's rows were grouped as near copies. A resume keeps that split."""


class Manifest(msgspec.Struct, kw_only=True):
    """All that a run's results depend on."""

    format: int = FORMAT
    started: float = msgspec.field(default_factory=time.time)
    """When the run was begun, or last resumed."""
    settings: dict[str, Any]
    """The value of each option that a resume compares, by its flag."""
    suite: SuiteIdentity = msgspec.field(default_factory=SuiteIdentity)
    sources: dict[str, dict[str, str]]
    """For the system and for the suite, each file's hash."""

    tainted: list[str] = []
    """Evaluator files that changed during the run. If there are any, its scores cannot be trusted.
    """
    edited: list[str] = []
    """The files of the system or of its versions that changed during the run, which voids it."""
    guessed: bool = False
    """Whether an outage kept the factory from making a system in the probe before the run."""
    seeds_before: list[int] = []
    """How many seeds the run had each time that it was resumed with more."""
    levels: dict[str, int] | None = None
    """Each part's level, so that the run can be read without calling its factory."""
    traits: dict[str, Traits] = {}
    """What each factory's systems declare, which decided the order of the exams."""
    exam: int | None = None
    """A held-out task's problems in the exams that decide claims, if more than in the others."""
    debug: bool = False
    versions: dict[str, list[tuple[str, str]]] = {}
    """Each version's name and hash, by the seed of its run, or under "" for one history."""
    subjects: dict[str, str] = {}
    """The subject of each version that is a commit, by the version's name."""
    from_results: bool = False
    """Whether the versions' answers were given, by `--rsi-results`."""

    def __post_init__(self) -> None:
        if "the task split" in self.settings:
            # Format 1 kept these among the options.
            self.suite = SuiteIdentity(
                self.settings.pop("the task split"),
                self.settings.pop("the suite's list of arguments", None),
                self.settings.pop("the hash of the suite's rows", None),
            )
        if not all(flag(name) in self.settings for name in ("system", "protocol", "seeds")):
            raise ValueError("It lacks a setting that every run has.")

    def option(self, name: str) -> Any:
        """An option's stored value, or None if the run's version did not have that option."""
        return self.settings.get(flag(name))

    def differences(self, now: "Manifest", counts: Callable[[str], bool]) -> list[str]:
        """Why this run's results would not hold for `now`.

        `counts` says whether a source file of the system must stay the same.
        """
        if self.from_results:
            return ["it judged results that were given, and has no work to go on with"]
        pairs = {
            name: (self.settings.get(name), now.settings.get(name))
            for name in self.settings | now.settings
        }
        if self.has_fewer_seeds_than(now):
            del pairs[flag("seeds")]
        # Calls are seeded in one way when they overlap, and in another when they do not.
        before, after = self.option("concurrency"), now.option("concurrency")
        if before is None or (before > 1) == (after > 1):
            pairs.pop(flag("concurrency"), None)
        if self.option("problems") == now.option("problems"):
            pairs["the size of the final exams"] = (
                self.exam or self.option("problems"),
                now.exam or now.option("problems"),
            )
        pairs["the task split"] = self.suite.split, now.suite.split
        pairs["the suite's list of arguments"] = self.suite.arguments, now.suite.arguments
        pairs["the hash of the suite's rows"] = self.suite.rows_hash, now.suite.rows_hash
        found = [
            f"{name} was {_shown(before)}, and is now {_shown(after)}"
            for name, (before, after) in pairs.items()
            if before != after
        ]
        found += self._changed_versions(now)
        for owner, current in now.sources.items():
            # Version 0.1 listed the plugin's own files too.
            hashes = {
                file: sha256
                for file, sha256 in self.sources[owner].items()
                if file in current or "pytest_rsibench" not in Path(file).parts
            }
            if owner == "system":
                hashes = {file: sha256 for file, sha256 in hashes.items() if counts(file)}
                current = {file: sha256 for file, sha256 in current.items() if counts(file)}
            if combined_hash(hashes) != combined_hash(current):
                files = sorted({file for file, _ in hashes.items() ^ current.items()})
                found.append(f"the {owner}'s source changed ({', '.join(files)})")
        return found

    def _changed_versions(self, now: "Manifest") -> list[str]:
        """More versions at the end of a history change nothing that was found before."""
        if bool(self.versions) != bool(now.versions) or self.versions.keys() - now.versions.keys():
            return ["--rsi-history names other runs"]
        found = []
        for run, versions in self.versions.items():
            hashes = [content for _, content in now.versions[run]]
            for number, (name, content) in enumerate(versions):
                if hashes[number : number + 1] != [content]:
                    found.append(f"the version {name} has changed, or is no longer in its place")
        return found[:3]

    def has_fewer_seeds_than(self, other: "Manifest") -> bool:
        return bool(self.option("seeds") < other.option("seeds"))


def _shown(setting: object) -> str:
    if isinstance(setting, list):
        return ",".join(map(str, setting)) or "unset"
    return "unset" if setting is None else str(setting)
