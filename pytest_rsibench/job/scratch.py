"""A job's temporary folder, which holds those of the system's processes."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_LONGEST = 45
"""Characters. The path of a Unix socket, such as `multiprocessing` makes in a temporary folder, may
have about 100, and the folders inside this one need room too."""


def make_scratch() -> str:
    """A new folder below TMPDIR. If its path is long, this is a short link to it."""
    folder = Path(tempfile.mkdtemp(prefix="rsibench-"))
    if len(str(folder)) > _LONGEST:
        link = Path("/tmp", folder.name)
        with suppress(OSError):
            link.symlink_to(folder)
            return str(link)
    return str(folder)


def remove_scratch(scratch: str) -> None:
    shutil.rmtree(Path(scratch).resolve(), ignore_errors=True)
    with suppress(OSError):
        Path(scratch).unlink()
