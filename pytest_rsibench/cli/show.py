"""`show`: what the system changed in each cycle, and which problems that fixed and broke.

It also shows one version, or one problem under each version.
"""

import argparse
import os
import shlex
import sys

from pytest_rsibench.cli._files import add_run, stored_run
from pytest_rsibench.reports import one_problem
from pytest_rsibench.reports.text import visible
from pytest_rsibench.reports.timeline import lines, version_lines
from pytest_rsibench.stored_runs.one_problem import find_problem
from pytest_rsibench.stored_runs.timeline import Timeline

HELP = "Show what the system changed in each cycle, and which problems it fixed and broke."

_CODES = {"bold": 1, "light": 2, "red": 31, "green": 32, "yellow": 33}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="default: the first")
    parser.add_argument("--output", action="store_true", help="also show what the system printed")
    parser.add_argument("--all", action="store_true", help="leave out no version, and cut no diff")
    one = parser.add_mutually_exclusive_group()
    one.add_argument("--version", metavar="NAME", help="one version or cycle: its diff and breaks")
    one.add_argument("--problem", metavar="ID", help="one problem, under each version or cycle")


def run(options: argparse.Namespace) -> int:
    stored = stored_run(options.name, options.dir)
    name = shlex.quote(options.name)
    if options.dir:
        name += f" --dir={shlex.quote(str(options.dir))}"
    if options.problem is not None:
        problem = find_problem(stored, options.problem, options.seed)
        found = one_problem.lines(problem, whole=options.all)
    elif options.version is not None:
        timeline = Timeline(stored, options.seed)
        found = version_lines(
            timeline, options.version, name, output=options.output, whole=options.all
        )
    else:
        found = lines(
            Timeline(stored, options.seed), name, output=options.output, whole=options.all
        )
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for raw, style in found:
        text = visible(raw)
        print(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if coloured and style else text)
    return 0
