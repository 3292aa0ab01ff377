"""Which paths a system may write: caches, and the places that `--rsi-allow-write` names.

The guard asks in the system's process. The main process asks too, since a version is not known by
files that it may write.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path

CACHE_FOLDERS = {
    "__pycache__",
    ".cache",
    ".hypothesis",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
}
# What a rotating log handler appends to the name of an old log: a number or a date.
_ROTATED = re.compile(r"(?<=.)\.\d[\d_-]*(\.gz)?$")


def is_allowed(path: Path, places: Collection[Path]) -> bool:
    """Whether this resolved path is in one of the places, or is a rotated copy of one."""
    return any(map(path.is_relative_to, places)) or unrotated(path) in places


def unrotated(path: Path) -> Path:
    """app.log for app.log.1, so that allowing a log also allows its rotation. Else `path`."""
    log = path.parent / _ROTATED.sub("", path.name)
    if log == path or os.path.isdir(log) or os.path.isdir(path):  # noqa: PTH112
        return path
    return log
