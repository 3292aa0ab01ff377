"""The three ways to run a command under a `View`, and the test that picks one. It is not public.

`confinement` calls it in the process that starts the command. Each way turns a view into the words
that go before the command's own. A way can be installed and still not work, as bubblewrap on Ubuntu
24.04 and in Docker, so none is used before it has passed the test.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_rsibench.common import landlock
from pytest_rsibench.common.views import TMP, View, resolved
from pytest_rsibench.contract.child_requests import ADDRESS

_DEVICES = Path("/dev")
_ACCELERATORS = ("nvidia", "dri", "kfd", "dxg", "accel", "neuron", "infiniband")
"""How the names of GPUs and the like begin in /dev."""


@dataclass(frozen=True)
class Guard:
    name: str
    is_installed: Callable[[], bool]
    prefix: Callable[[View, Path], list[str]]
    """The words to put before a command. It is also given a folder for files of its own."""
    has_namespaces: bool = False
    """Whether it can give a command its own /tmp, and cut it off from the network."""


def _bubblewrap(view: View, scratch: Path) -> list[str]:
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    options += ["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
    for device in _DEVICES.iterdir():
        if device.name.startswith(_ACCELERATORS):
            options += ["--dev-bind-try", str(device), str(device)]
    emptied = []
    for path, access in sorted(view.rules.items()):
        if os.path.islink(path) or not os.path.exists(path):  # noqa: PTH110, PTH114
            continue
        if access == "read":
            options += ["--ro-bind-try", str(path), str(path)]
        elif access == "write":
            options += ["--bind", str(path), str(path)]
        elif access == "overlay":
            options += ["--overlay-src", str(path), "--tmp-overlay", str(path)]
        elif path.is_dir():
            options += ["--tmpfs", str(path)]
            emptied.append(path)
        else:
            options += ["--ro-bind", "/dev/null", str(path)]
    # Nothing can be mounted on a link, so one that lies in a hidden folder is made again.
    for link in sorted(view.links):
        if view.access(link.parent) == "hidden":
            options += ["--symlink", str(link.readlink()), str(link)]
    if ADDRESS in os.environ and TMP in emptied:
        inside = "/tmp/.rsibench-socket"
        options += ["--bind-try", os.path.realpath(os.environ[ADDRESS]), inside]
        options += ["--setenv", ADDRESS, inside]
    for path in emptied:
        if path != TMP:
            options += ["--remount-ro", str(path)]
    if not view.has_network:
        options.append("--unshare-net")
    return ["bwrap", *options, "--chdir", str(view.folder), "--"]


def _landlock(view: View, scratch: Path) -> list[str]:
    rules = {
        "hidden": view.paths("hidden"),
        # A rule would follow a link, to a place that may be hidden.
        "readable": [path for path in view.paths("read", "write") if not path.is_symlink()],
        # CUDA names its threads by writing in /proc.
        "writable": [*view.paths("write"), _DEVICES, "/proc"],
    }
    file = scratch / "landlock.json"
    file.write_text(json.dumps(rules, default=str), encoding="utf-8")
    return [sys.executable, "-I", "-S", landlock.__file__, str(file)]


def _sandbox_exec(view: View, scratch: Path) -> list[str]:
    """In a profile the last rule that matches holds, so a folder comes before what it holds."""
    lines = ["(version 1)", "(allow default)", "(deny file-write*)"]
    lines.append('(allow file-write* (subpath "/dev"))')
    for path, access in sorted(view.rules.items()):
        place = f"(subpath {json.dumps(str(path), ensure_ascii=False)})"
        reading = "deny" if access == "hidden" else "allow"
        writing = "allow" if access == "write" else "deny"
        lines += [f"({reading} file-read-data {place})", f"({writing} file-write* {place})"]
    # As under Landlock, names can be listed. Programs list the folders above the one they are in.
    lines.append("(allow file-read-data (vnode-type DIRECTORY))")
    return ["sandbox-exec", "-p", "\n".join(lines)]


GUARDS = (
    Guard("bubblewrap", lambda: bool(shutil.which("bwrap")), _bubblewrap, has_namespaces=True),
    Guard("Landlock", landlock.is_available, _landlock),
    Guard("sandbox-exec", lambda: bool(shutil.which("sandbox-exec")), _sandbox_exec),
)

_TEST = """
read line < ../visible || exit 1
echo written > written || exit 1
if (read line < ../hidden) 2>/dev/null; then echo "it let a hidden file be read" >&2; exit 1; fi
if (echo > ../visible) 2>/dev/null; then echo "it let any file be written" >&2; exit 1; fi
"""


@cache
def first_working() -> Guard | None:
    return next((guard for guard in GUARDS if not failure(guard)), None)


@cache
def failure(guard: Guard, overlay: Path | None = None) -> str:
    """Why the guard fails the test, or nothing if it passes. `overlay` is a folder to try too."""
    if not guard.is_installed():
        return "not available here"
    with tempfile.TemporaryDirectory() as temporary:
        scratch = resolved(temporary)
        view = View(scratch / "own", has_network=False)
        view.folder.mkdir()
        for name in ("visible", "hidden"):
            (scratch / name).write_text("text\n")
        view.rules = {scratch: "read", scratch / "hidden": "hidden", view.folder: "write"}
        if overlay:
            view.rules[overlay] = "overlay"
        words = [*guard.prefix(view, scratch), "/bin/sh", "-c", _TEST]
        try:
            done = subprocess.run(
                words, cwd=view.folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"it could not be run ({type(error).__name__})"
        if done.returncode == 0 and (view.folder / "written").exists():
            return ""
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"the test failed, with status {done.returncode}"
