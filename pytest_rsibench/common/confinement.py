"""Confines a command with bubblewrap, where that works. It is not public.

The guard for Python code cannot see what another program does. So a command gets its own view of
the machine: all of it read-only, with the suite's files and the runs left out, and with a /tmp of
its own. The system's process and the job each say here what their commands must keep to.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pytest_rsibench.common import copy_imports
from pytest_rsibench.contract.child_requests import ADDRESS

_TMP = Path("/tmp")
_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
    *("--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"),
)


@dataclass(frozen=True)
class Confinement:
    project: Path = field(default_factory=Path.cwd)
    readable: tuple[Path, ...] = ()
    """What must stay in view, even if it lies in /tmp."""
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    forbid: tuple[str, ...] = ()
    timeout: float | None = None


_current: Confinement | None = None


def confine(confinement: Confinement) -> None:
    global _current
    _current = confinement


def current() -> Confinement:
    return _current or Confinement()


@cache
def is_available() -> bool:
    """bubblewrap can be installed and still be refused its namespaces, so it is tried."""
    if os.environ.get("PYTEST_RSIBENCH_UNGUARDED") or not shutil.which("bwrap"):
        return False
    trial = subprocess.run(["bwrap", *_BASE, "--unshare-net", "true"], capture_output=True)
    return trial.returncode == 0


def confined(words: Sequence[str], folder: Path, writable: Iterable[Path]) -> list[str]:
    """The command line that runs these words in `folder`, under the guard if there is one."""
    if not is_available():
        return list(words)
    rules, options = current(), list(_BASE)
    named = [Path(word) for word in (shutil.which(words[0]) or "", *words) if word.startswith("/")]
    in_view = [rules.project, *rules.readable]
    version = copy_imports.current()
    if version:
        in_view += [version.folder, version.repository]
    for path in named:
        # Nothing can be mounted on a link that is in view already, but it can on the link's target.
        is_in_view = any(map(path.is_relative_to, in_view))
        in_view.append(Path(os.path.realpath(path)) if is_in_view else path)
    for path in in_view:
        if path.is_relative_to(_TMP) and path != _TMP and os.path.exists(path):  # noqa: PTH110
            options += ["--ro-bind", str(path), str(path)]
    for path in rules.writable:
        options += ["--bind-try", str(path), str(path)]
    folders = [path for path in rules.hidden if path.is_dir()]
    for path in rules.hidden:
        if path in folders:
            options += ["--tmpfs", str(path)]
        elif path.exists() and not any(map(path.is_relative_to, folders)):
            options += ["--ro-bind", "/dev/null", str(path)]
    for path in (folder, *writable):
        options += ["--bind", str(path), str(path)]
    if ADDRESS in os.environ:
        inside = "/tmp/.rsibench-socket"
        options += ["--bind", os.path.realpath(os.environ[ADDRESS]), inside]
        options += ["--setenv", ADDRESS, inside]
    if "network" in rules.forbid:
        options.append("--unshare-net")
    return ["bwrap", *options, "--setenv", "TMPDIR", "/tmp", "--chdir", str(folder), "--", *words]
