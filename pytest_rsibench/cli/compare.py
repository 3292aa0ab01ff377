"""`compare`: a league table of several runs."""

import argparse
from pathlib import Path

from pytest_rsibench.cli._files import add_figures, record_path, write, write_figures
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.record.league import leagues, load_entry
from pytest_rsibench.reports.formats import LEAGUE_FORMATS, render_leagues

HELP = "Rank records, or RSI-Bench's JSON files, with every pair contrasted."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("records", metavar="RECORD", nargs="+", help="a record, or a run")
    for kind in LEAGUE_FORMATS:
        parser.add_argument(f"--{kind}", metavar="FILE", help="write this format; - for stdout")
    add_figures(parser)


def run(options: argparse.Namespace) -> int:
    paths = [record_path(Path(typed)) for typed in options.records]
    found = leagues(list(map(load_entry, paths, options.records)))
    targets = {kind: target for kind in LEAGUE_FORMATS if (target := getattr(options, kind))}
    for kind, target in targets.items():
        if Path(target).resolve() in {files.locate(path).resolve() for path in paths}:
            raise InputError(f"--{kind}={target} would overwrite a record. Name another file.")
    for kind, target in targets.items():
        write(target, render_leagues(kind, found))
    write_figures(options, found)
    if "-" not in targets.values():
        write("-", render_leagues("text", found))
    return 0
