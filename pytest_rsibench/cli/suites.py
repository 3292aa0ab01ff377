"""`suites`: the suites that `--rsi-suite` can name."""

import argparse
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.suite_source import MissingArguments, installed_suites
from pytest_rsibench.reports.terminal import table
from pytest_rsibench.reports.text import visible

HELP = "List the built-in suites, and those of other installed packages."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing, since this command takes no arguments."""


def run(options: argparse.Namespace) -> int:
    rows = [["name", "suite", "train", "held-out", "shifted", "goals", "cycles", "budget"]]
    need_arguments, broken = [], []
    for name, source in sorted(installed_suites().items()):
        try:
            suite = source.load(Path.cwd())
        except MissingArguments as error:
            need_arguments.append(str(error))
            continue
        except InputError as error:
            broken.append(f"{name} cannot be loaded. {error}")
            continue
        tasks = (len(split) for split in (suite.train, suite.heldout, suite.shifted))
        goals = "yes" if suite.goal_task else "no"
        rows.append([*map(str, (name, suite.name, *tasks, goals, suite.cycles, suite.budget))])
    lines = [*table(rows, "<<>>>>>>")]
    if need_arguments or broken:
        lines += ["", *need_arguments, *broken]
    print(visible("\n".join(lines)))
    return 0
