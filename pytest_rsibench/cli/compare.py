"""`compare`: runs side by side."""

import argparse
from pathlib import Path

from pytest_rsibench.record.comparison import load_entry
from pytest_rsibench.reports.comparison import render

HELP = "Set records, or RSI-Bench's JSON files, side by side on the axes that they share."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "records", metavar="RECORD", type=Path, nargs="+", help="each is paired with the first"
    )


def run(options: argparse.Namespace) -> int:

    print(render([load_entry(path) for path in options.records]), end="")
    return 0
