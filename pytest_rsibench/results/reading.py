"""Tells what kind of results a source holds, and has the right reader read them.

It runs in the main process, once for each source of a run that judges existing results.
"""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.results import harbor_jobs, inspect_logs, lm_eval, promptfoo, table
from pytest_rsibench.results.outcomes import Arguments, VersionResults
from pytest_rsibench.results.scale import ends
from pytest_rsibench.tables import ColumnError, label

_Reader = Callable[[Path, Arguments], list[VersionResults]]

_LOGS: list[tuple[Callable[[Path], bool], _Reader]] = [
    (inspect_logs.is_log, inspect_logs.read),
    (lm_eval.is_log, lm_eval.read),
    (harbor_jobs.is_log, harbor_jobs.read),
    (promptfoo.is_log, promptfoo.read),
]
"""For each tool, a test of whether a file or folder is its log, and the reader of such logs."""

_KINDS = (
    "Results are read from a table, an Inspect log, lm-eval's samples, a Harbor job's folder, or "
    "promptfoo's JSON output."
)
_OTHER_FILES = {
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"sqlite format 3": "an SQLite database",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow file",
    b"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces with the file",
}


def read(source: object, arguments: Arguments) -> list[VersionResults]:
    """The versions in a file, a folder or a DataFrame, oldest first."""
    ends(arguments)  # A wrong scale is refused before a large file is read.
    if isinstance(source, str | PathLike):
        found = _read_path(Path(source), arguments)
        place = str(source)
    else:
        found = table.read(source, arguments)
        place = "the DataFrame"
    if arguments.versions is None:
        return found
    return _chosen(found, arguments.versions, place)


def _read_path(path: Path, arguments: Arguments) -> list[VersionResults]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    for is_log, read_log in _LOGS:
        if is_log(path):
            return read_log(path, arguments)
    if path.is_dir():
        raise InputError(f"{path} is a folder with no log in it. Name a file. {_KINDS}")
    _refuse_other_kinds(path)
    try:
        return table.read(path, arguments)
    except ColumnError as error:
        if error.candidates or error.column != "item":
            raise
        raise InputError(f"{error} {_KINDS}") from None


def _refuse_other_kinds(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(64).lstrip().lower()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    for signature, kind in _OTHER_FILES.items():
        if start.startswith(signature.lower()):
            raise InputError(f"{path} is {kind}. {_KINDS}")


def _chosen(found: list[VersionResults], names: Sequence[str], place: str) -> list[VersionResults]:
    """The named versions, in that order. A name that matches exactly comes first."""
    if isinstance(names, str) or not names:
        raise InputError(f'versions is {show(names)}. Give a list, as in ["before", "after"].')
    chosen: list[VersionResults] = []
    for name in map(str, names):
        matches = [one for one in found if one.name == name]
        matches = matches or [one for one in found if label(one.name) == label(name)]
        if not matches:
            known = [one.name for one in found]
            raise InputError(f"{place} has no version {show(name)}. {suggest(name, known)}")
        if any(one is matches[0] for one in chosen):
            raise InputError(f"versions names {show(name)} twice. Name each version once.")
        chosen.append(matches[0])
    return chosen
