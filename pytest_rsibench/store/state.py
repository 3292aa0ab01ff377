"""Pickles a system's state, part by part, and finds the files that each part names.

The system's process calls it for `get_state` and `set_state`, and `Trial.state` in the main
process. It never reads or writes a part's files: the job does, in `saving` and `restoring`.
"""

import hashlib
import io
import os
import pickle
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rsibench.common import tensors
from pytest_rsibench.common.failures import headline
from pytest_rsibench.contract.errors import InputError, check_unicode, show

LARGEST = 2**30
"""The most bytes that a state's pickles may take together. Its files have no limit."""

DIGEST_LENGTH = 32

_workdir: ContextVar[Path | None] = ContextVar("workdir", default=None)


class WithFiles(NamedTuple):
    """A part that is a `Path` into `workdir`, or that holds some."""

    value: str | bytes
    """The path, relative to `workdir`, if the part is one. Otherwise the part's pickle."""
    roots: list[str]
    """The files, folders and links to store, relative to `workdir`."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def encode(state: object, workdir: Path) -> dict[str, bytes | WithFiles]:
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
        raise InputError(
            f"get_state() returned {show(state)}. It must return {{part name: value}}, "
            "with text for the names."
        )
    parts = {name: _encode_part(name, value, workdir) for name, value in state.items()}
    size = sum(len(part.value if isinstance(part, WithFiles) else part) for part in parts.values())
    if size > LARGEST:
        raise InputError(
            f"The state takes {size:,} bytes when pickled, and the limit is {LARGEST:,}. "
            "Save what is large in workdir, and return its Path, which has no limit. Or leave out "
            "what the factory can load again, such as a base model's weights."
        )
    return parts


def decode(parts: Mapping[str, str | bytes], workdir: Path) -> dict[str, Any]:
    """The state, from each part's pickle or relative path. Its paths lead into `workdir`."""
    token = _workdir.set(workdir)
    try:
        return {
            name: workdir / value if isinstance(value, str) else pickle.loads(value)
            for name, value in parts.items()
        }
    finally:
        _workdir.reset(token)


def path_in_workdir(relative: str) -> Path:
    """Stands for a path in a stored pickle, so this function must keep its name and module.

    Outside `decode`, as when someone loads an exported pickle, the path stays relative.
    """
    return (_workdir.get() or Path()) / relative


def _encode_part(name: str, value: object, workdir: Path) -> bytes | WithFiles:
    check_unicode(name, "The part's name")
    if isinstance(value, Path):
        relative = _relative(value, workdir)
        if relative is not None:
            return WithFiles(str(relative), sorted(_roots(relative, workdir)))
    buffer = io.BytesIO()
    pickler = _PathFinder(buffer, workdir)
    try:
        pickler.dump(value)
    except Exception as error:
        raise InputError(
            f"The part {name!r} cannot be pickled ({headline(error)}). Have get_state() return "
            "the data that it is made from, and rebuild it in set_state()."
        ) from None
    if pickler.roots:
        return WithFiles(buffer.getvalue(), sorted(pickler.roots))
    return buffer.getvalue()


class _PathFinder(tensors.ByValue):
    """Notes each path into `workdir`, and pickles it so that it can lead into another one."""

    def __init__(self, buffer: io.BytesIO, workdir: Path) -> None:
        super().__init__(buffer, 5)
        self._workdir = workdir
        self.roots: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Path):
            return super().reducer_override(value)
        relative = _relative(value, self._workdir)
        if relative is None:
            return NotImplemented
        if value.is_absolute():
            self.roots |= _roots(relative, self._workdir)
            return path_in_workdir, (str(relative),)
        # A relative path holds in any workdir as it is. If it names nothing, it is only data.
        if os.path.lexists(self._workdir / relative):
            self.roots |= _roots(relative, self._workdir)
        return NotImplemented


def _relative(path: Path, workdir: Path) -> Path | None:
    """Where a path is in `workdir`, or None if it is outside."""
    for spelling in (os.path.normpath, os.path.realpath):
        full = Path(spelling(workdir / path))
        if full.is_relative_to(workdir):
            return full.relative_to(workdir)
    return None


def _roots(relative: Path, workdir: Path) -> set[str]:
    """What must be stored for a path to work again: each link on its way, and where it ends."""
    roots: set[str] = set()
    path: Path | None = relative
    while path is not None:
        steps = [*reversed(path.parents), path]
        link = next((step for step in steps if (workdir / step).is_symlink()), None)
        if link is None:
            return roots | {str(path)}
        if str(link) in roots:  # The links form a circle.
            break
        roots.add(str(link))
        target = link.parent / (workdir / link).readlink() / path.relative_to(link)
        path = _relative(target, workdir)
    return roots
