"""`report`: any format again, from a record."""

import argparse
from pathlib import Path

from pytest_rsibench.cli._files import add_dir, add_figures, figures, record_path, stored_run, write
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.reports import terminal
from pytest_rsibench.reports.formats import render
from pytest_rsibench.reports.outputs import Output, inputs_of
from pytest_rsibench.store.run_folder import FIRST_RECORD
from pytest_rsibench.stored_runs.timeline import Timeline

HELP = "Make a record's reports again, without running anything. With no option, its summary."

_FORMATS = ("html", "markdown", "json", "junit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("record", metavar="RECORD", type=Path, help="a record, a run's folder or name, or latest")
    add_dir(parser)
    for kind in _FORMATS:
        add(f"--{kind}", metavar="FILE", help="write this format; - for stdout")
    add_figures(parser)
    add("--details", action="store_true", help="with --html: add what `show` shows")
    add("--seed", type=int, metavar="N", help="for --details (default: the first)")


def run(options: argparse.Namespace) -> int:
    path = record_path(options.record, options.dir)
    is_unfinished = (path / FIRST_RECORD).exists() and not (path / "record.json").exists()
    source = path / FIRST_RECORD if is_unfinished else files.locate(path)
    record = files.load(source)
    if options.details and not options.html:
        raise InputError("--details adds to the page. Add --html=FILE, or use `show`.")
    if options.seed is not None and not options.details:
        raise InputError("--seed chooses the seed of --details. Add that, or leave it out.")
    timeline = _timeline(path, options.seed) if options.details else None
    made = []
    for kind in _FORMATS:
        target = getattr(options, kind)
        if target:
            content = render(kind, record, timeline)
            made.append(
                Output(f"--{kind}", Path(target), content, record if kind == "json" else None)
            )
    made += figures(options, record)
    write(made, {source: "the record", **inputs_of(record)})
    if not made:
        print(terminal.as_text(record))
    return 0


def _timeline(path: Path, seed: int | None) -> Timeline:
    stored = stored_run(str(path))
    if stored.record is not None and files.masked(stored.record) != files.load(path):
        raise InputError(f"{path} is not the run's own record. Name the run's folder.")
    return Timeline(stored, seed)
