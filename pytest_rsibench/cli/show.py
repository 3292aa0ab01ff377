"""`show`: what the system changed in each cycle, and which problems that fixed and broke."""

import argparse
import os
import sys

from pytest_rsibench.cli._files import add_run, stored_run
from pytest_rsibench.reports.timeline import lines
from pytest_rsibench.stored_runs.timeline import Timeline

HELP = "Show what the system changed in each cycle, and which problems it fixed and broke."

_CODES = {"bold": 1, "light": 2, "red": 31, "green": 32, "yellow": 33}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="default: the first")
    parser.add_argument("--output", action="store_true", help="also show what the system printed")
    parser.add_argument("--all", action="store_true", help="print every line of each diff")


def run(options: argparse.Namespace) -> int:
    timeline = Timeline(stored_run(options.name, options.dir), options.seed)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for text, style in lines(timeline, output=options.output, whole=options.all):
        print(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if coloured and style else text)
    return 0
