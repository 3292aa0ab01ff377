"""The runs that the commands read, and the files that they write."""

import argparse
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_rsibench.record.league import League
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import formats, outputs
from pytest_rsibench.reports.outputs import Inputs, Output
from pytest_rsibench.store.run_folder import LATEST, is_whole, run_to_read
from pytest_rsibench.stored_runs.stored_run import StoredRun, refuse_damage

_STDOUT = Path("-")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a run's folder, its name, or latest")
    add_dir(parser)


def add_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, help="as for --rsi-dir, to find a run by its name")


def stored_run(name: str, home: Path | None = None) -> StoredRun:
    path = Path(name)
    if path.is_file() and is_whole(path.parent):  # It is the record in a run's folder.
        run = StoredRun(path.parent)
    else:
        run = StoredRun(name, home or (path if path.exists() else _home()))
    refuse_damage(run.store, run.plan, run.record)
    return run


def record_path(name: Path, home: Path | None = None) -> Path:
    """Where a record is. It may be named by its run's name, or as `latest`."""
    is_run = str(name) == LATEST or (not name.suffix and len(name.parts) == 1)
    if name.exists() or not is_run:
        return name
    home = home or _home()
    folder = home / "runs" / name
    return run_to_read(home, LATEST)[0] if str(name) == LATEST else folder


def check_targets(targets: Mapping[str, str | None], inputs: Inputs) -> None:
    """Refuse before any work what `write` would refuse after it. The keys are the options."""
    named = [(option, Path(target)) for option, target in targets.items() if target]
    outputs.check([(option, path) for option, path in named if path != _STDOUT], inputs)


def write(made: Sequence[Output], inputs: Inputs) -> None:
    """Write each output to its file, or to standard output if that is `-`."""
    outputs.write_all([output for output in made if output.path != _STDOUT], inputs)
    for output in made:
        if output.path == _STDOUT:
            sys.stdout.write(output.content.decode())


def inputs_of(run: StoredRun) -> dict[Path, str]:
    """The files of a stored run's suite and system."""
    inputs = outputs.inputs_of(run.record) if run.record else {}
    return inputs | {suite_file(run.suite): "the run's own data file"}


def suite_file(suite: str) -> Path:
    """The file that a suite's name begins with, if it has one, less its scorer and arguments."""
    return Path(re.split(r"[:(]", suite)[0]).expanduser()


def add_figures(parser: argparse.ArgumentParser) -> None:
    for kind in formats.FIGURE_FORMATS:
        parser.add_argument(f"--{kind}", metavar="DIR", type=Path, help="write the figures here")


def figures(options: argparse.Namespace, source: Record | Sequence[League]) -> list[Output]:
    """The figures that the options ask for."""
    made = []
    for kind in formats.FIGURE_FORMATS:
        folder = getattr(options, kind)
        if folder:
            made += formats.figures(kind, source, folder, f"--{kind}")
    return made


def _home() -> Path:
    from pytest_rsibench.cli._project import runs_home  # It imports pytest, which is slow.

    return runs_home()
