"""Describes versions that already exist. They stand in for the states that training would make.

`experiment.history` finds them in the main process, and the plan carries them to the jobs. Version
number n is the system's state after cycle n, so the first is also the control `frozen`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PART = "version"
"""The one part of a version's state. It lists the version's files, by their content."""


@dataclass(frozen=True)
class Tree:
    """A copy of a git repository's files, from which the system is imported."""

    repository: Path
    copy: Path

    def place_of(self, path: Path) -> Path:
        """Where a path of the repository is in the copy. Any other path stays as it is."""
        is_installed = {"site-packages", "lib-dynload"} & set(path.parts)
        if is_installed or not path.is_relative_to(self.repository):
            return path
        return self.copy / path.relative_to(self.repository)


@dataclass(frozen=True)
class Version:
    name: str
    digest: str
    """The hash of its part."""
    value: Path | str = ""
    """What the factory gets as `version`."""
    tree: Tree | None = None
    changed: tuple[Path, ...] = ()
    """Its files that the version before it lacks, or has with other content."""


@dataclass(frozen=True)
class History:
    runs: Mapping[int | None, tuple[Version, ...]]
    """The versions of each seed's own run, oldest first. With only one run, its key is None."""

    @property
    def is_single(self) -> bool:
        return None in self.runs

    @property
    def length(self) -> int:
        return len(next(iter(self.runs.values())))

    @property
    def every_version(self) -> list[Version]:
        return [version for run in self.runs.values() for version in run]

    def at(self, seed: int) -> tuple[Version, ...]:
        return self.runs[None if self.is_single else seed]

    def version_of(self, seed: int, state: Mapping[str, str]) -> Version:
        return next(version for version in self.at(seed) if version.digest == state[PART])
