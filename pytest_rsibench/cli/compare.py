"""`compare`: a league table of several runs."""

import argparse
from pathlib import Path

from pytest_rsibench.cli._files import add_figures, figures, record_path, write
from pytest_rsibench.record.league import leagues, load_entry
from pytest_rsibench.reports.formats import LEAGUE_FORMATS, render_leagues
from pytest_rsibench.reports.outputs import Output, inputs_of_compared

HELP = "Rank records, or RSI-Bench's JSON files, with every pair contrasted."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("records", metavar="RECORD", nargs="+", help="a record, or a run")
    for kind in LEAGUE_FORMATS:
        parser.add_argument(f"--{kind}", metavar="FILE", help="write this format; - for stdout")
    add_figures(parser)


def run(options: argparse.Namespace) -> int:
    paths = [record_path(Path(typed)) for typed in options.records]
    entries = list(map(load_entry, paths, options.records))
    found = leagues(entries)
    targets = {kind: target for kind in LEAGUE_FORMATS if (target := getattr(options, kind))}
    made = [
        Output(f"--{kind}", Path(target), render_leagues(kind, found))
        for kind, target in targets.items()
    ]
    write(made + figures(options, found), inputs_of_compared(paths, entries))
    if "-" not in targets.values():
        print(render_leagues("text", found).decode(), end="")
    return 0
