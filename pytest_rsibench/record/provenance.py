"""Where a record came from."""

import platform
import subprocess
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pytest_rsibench.common.failures import printable
from pytest_rsibench.record.schema import Provenance


def observe(root: Path, command_line: Sequence[str]) -> Provenance:
    """The machine and the project as they are now, at the start of a run."""
    revision = _git(root, "rev-parse", "HEAD")
    changes = _git(root, "status", "--porcelain") if revision else None
    return Provenance(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        git_revision=revision,
        git_dirty=None if changes is None else bool(changes),
        packages=_packages(),
        python=platform.python_version(),
        platform=platform.platform(),
        command_line=[printable(word) for word in command_line],
    )


def _git(root: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def _packages() -> dict[str, str]:
    # Folder names give the same answer as importlib.metadata, without parsing every package.
    folders = (folder for entry in reversed(sys.path) for folder in Path(entry).glob("*.dist-info"))
    found = (folder.stem.partition("-") for folder in folders)
    return dict(sorted({name.replace("_", "-").lower(): v for name, _, v in found}.items()))
