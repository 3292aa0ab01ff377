"""The runs that the commands read, and the files that they write."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record.league import League
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import formats
from pytest_rsibench.store.run_folder import LATEST, is_whole, run_to_read
from pytest_rsibench.stored_runs.stored_run import StoredRun, refuse_damage


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a run's folder, its name, or latest")
    parser.add_argument("--dir", type=Path, help="as for --rsi-dir, to find a run by its name")


def stored_run(name: str, home: Path | None = None) -> StoredRun:
    path = Path(name)
    if path.is_file() and is_whole(path.parent):  # It is the record in a run's folder.
        run = StoredRun(path.parent)
    else:
        run = StoredRun(name, home or (path if path.exists() else _home()))
    refuse_damage(run.store, run.plan, run.record)
    return run


def record_path(name: Path) -> Path:
    """Where a record is. It may be named by its run's name, or as `latest`."""
    is_run = str(name) == LATEST or (not name.suffix and len(name.parts) == 1)
    if name.exists() or not is_run:
        return name
    home = _home()
    folder = home / "runs" / name
    return run_to_read(home, LATEST)[0] if str(name) == LATEST else folder


def write(target: str, content: bytes) -> None:
    """Write a report to a file, or to standard output if the target is `-`."""
    if target == "-":
        sys.stdout.write(content.decode())
    else:
        formats.write(Path(target), content)


def add_figures(parser: argparse.ArgumentParser) -> None:
    for kind in formats.FIGURE_FORMATS:
        parser.add_argument(f"--{kind}", metavar="DIR", type=Path, help="write the figures here")


def write_figures(options: argparse.Namespace, source: Record | Sequence[League]) -> bool:
    """Returns whether any were asked for."""
    folders = {kind: at for kind in formats.FIGURE_FORMATS if (at := getattr(options, kind))}
    for kind, folder in folders.items():
        formats.write_figures(kind, source, folder)
    return bool(folders)


def refuse_inside(run: StoredRun, target: str) -> None:
    path = Path(target).resolve()
    if path.is_relative_to(run.store.folder) and path.exists():
        raise InputError(f"{target} would overwrite a file of the run itself. Name another.")


def _home() -> Path:
    from pytest_rsibench.cli._project import runs_home  # It imports pytest, which is slow.

    return runs_home()
