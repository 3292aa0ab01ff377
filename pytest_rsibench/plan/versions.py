"""Describes versions that already exist. They stand in for the states that training would make.

`experiment.history` finds them in the main process, and the run's kind carries them to the jobs.
"""

from dataclasses import dataclass
from pathlib import Path

PART = "version"
"""The one part of a version's state. It lists the version's files, by their content."""
OWN_NAME = "/name"
"""Is listed among the files of a version that only its name tells apart from an earlier one."""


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
    unhashed: tuple[Path, ...] = ()
    """Places that are no part of its content, such as those where a system may write."""
