"""`report`: any format again, from a record."""

import argparse
from pathlib import Path

from pytest_rsibench.cli._files import add_figures, record_path, stored_run, write, write_figures
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.reports import terminal
from pytest_rsibench.reports.formats import render
from pytest_rsibench.store.run_folder import FIRST_RECORD
from pytest_rsibench.stored_runs.timeline import Timeline

HELP = "Make a record's reports again, without running anything. With no option, its summary."

_FORMATS = ("html", "markdown", "json", "junit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("record", metavar="RECORD", type=Path, help="a record, a run's folder or name, or latest")
    for kind in _FORMATS:
        add(f"--{kind}", metavar="FILE", help="write this format; - for stdout")
    add_figures(parser)
    add("--details", action="store_true", help="with --html: add what `show` shows")
    add("--seed", type=int, metavar="N", help="for --details (default: the first)")


def run(options: argparse.Namespace) -> int:
    path = record_path(options.record)
    is_unfinished = (path / FIRST_RECORD).exists() and not (path / "record.json").exists()
    record = files.load(path / FIRST_RECORD if is_unfinished else path)
    targets = {kind: target for kind in _FORMATS if (target := getattr(options, kind))}
    for kind, target in targets.items():
        if (
            kind != "json"
            and not is_unfinished
            and Path(target).resolve() == files.locate(path).resolve()
        ):
            raise InputError(f"--{kind}={target} would overwrite the record. Name another file.")
    if options.details and not options.html:
        raise InputError("--details adds to the page. Add --html=FILE, or use `show`.")
    if options.seed is not None and not options.details:
        raise InputError("--seed chooses the seed of --details. Add that, or leave it out.")
    timeline = _timeline(path, options.seed) if options.details else None
    for kind, target in targets.items():
        write(target, render(kind, record, timeline))
    if not write_figures(options, record) and not targets:
        print(terminal.as_text(record))
    return 0


def _timeline(path: Path, seed: int | None) -> Timeline:
    stored = stored_run(str(path))
    if stored.record is not None and files.masked(stored.record) != files.load(path):
        raise InputError(f"{path} is not the run's own record. Name the run's folder.")
    return Timeline(stored, seed)
