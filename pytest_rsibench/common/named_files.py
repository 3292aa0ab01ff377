"""Finds the files that a command names, which then count as the system's. It is not public.

No audit hook sees what another program opens. So the adapter `command` calls this in the system's
process, when the system is made and before each command runs.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

NAMED_FILE = "pytest_rsibench.named_file"
"""The audit event for each such file, which `sandbox.opened_files` takes as a read."""

_PIECE = r"""[^\s"'`;&|<>(),:=]+"""


def note_named_files(words: Sequence[str], project: Path) -> None:
    for path in named_files(words, project):
        sys.audit(NAMED_FILE, path)


def named_files(words: Sequence[str], project: Path) -> list[Path]:
    """The files that exist among a command's words, which may be options or a shell's scripts."""
    names = [shutil.which(words[0]) or ""]
    for word in words:
        names += [word, word.partition("=")[2], *re.findall(_PIECE, word)]
        names += re.findall(re.escape(str(project)) + _PIECE, word)  # It may have spaces in it.
        with suppress(ValueError):
            names += shlex.split(re.sub(r"[;&|<>]", " ", word))
    paths = [Path(name) for name in dict.fromkeys(names) if name]
    absolute = [path for path in paths if path.is_absolute()]
    # A command starts in a folder of its own. It reaches the project's files by relative paths
    # only from a folder that it names, as in `cd {project} && sh solve.sh`.
    folders = [path for path in absolute if path.is_relative_to(project) and os.path.isdir(path)]  # noqa: PTH112
    relative = [folder / path for folder in folders for path in paths if not path.is_absolute()]
    return list(filter(os.path.isfile, [*absolute, *relative]))
