"""Describes versions that already exist. They stand in for the states that training would make.

`experiment.history` finds them in the main process, and the run's kind carries them to the jobs.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.common.copy_imports import is_installed

PART = "version"
"""The one part of a version's state. It lists the version's files, by their content."""
OWN_NAME = "/name"
"""Is listed among the files of a version that only its name tells apart from an earlier one."""


@dataclass(frozen=True)
class Tree:
    """A copy of a git repository's files, from which the system is imported."""

    repository: Path
    copy: Path
    borrowed: tuple[Path, ...] = ()
    """The places in the copy that lead to the working tree's dependencies."""
    is_working_tree: bool = False

    @property
    def startup(self) -> Path:
        """The folder that makes a Python process import from the copy, if it is on PYTHONPATH."""
        return self.copy.with_name("startup")

    def place_of(self, path: Path) -> Path:
        """Where a path of the repository is in the copy. Any other path stays as it is."""
        if is_installed(path) or path.is_relative_to(self.copy):
            return path
        # The repository may have been reached through a link.
        for form in (path, Path(os.path.realpath(path))):
            if form.is_relative_to(self.repository):
                return self.copy / form.relative_to(self.repository)
        return path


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
    subject: str = ""
    """The first line of its commit's message, if it is a commit."""


def shortened(text: str) -> str:
    """The name of the version `name:TEXT`."""
    return text if len(text) <= 60 else f"{text[:57]}..."


def labelled(name: str, subject: str) -> str:
    """A version as the reports show it."""
    return f'{name} "{subject}"' if subject else name
