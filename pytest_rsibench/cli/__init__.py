"""The `pytest-rsibench` command."""

import argparse
import io
import sys
from collections.abc import Sequence

from pytest_rsibench.cli import check, compare, contrast, report, suites, verify
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.reports.phrases import visible

__all__ = ["main"]

_SUBCOMMANDS = (check, suites, report, compare, verify, contrast)
"""Modules that are named for their command, with HELP, `add_arguments` and `run`."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code, which is 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' names need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return int(options.run(options))
    except InputError as error:
        print(f"pytest-rsibench: error: {visible(str(error))}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pytest-rsibench",
        description="Tools beside the plugin. To run a benchmark, use pytest.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _SUBCOMMANDS:
        subparser = subparsers.add_parser(
            module.__name__.rpartition(".")[2], help=module.HELP, description=module.HELP
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser
