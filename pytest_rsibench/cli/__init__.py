"""The `pytest-rsibench` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.common.secrets import remember
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.reports.text import visible

__all__ = ["main"]

_FOR_PROGRAMS = ("practice", "spend")
_SUBCOMMANDS = (
    *("check", "suites", "show", "export", "rescore", "report", "compare", "verify", "contrast"),
    *_FOR_PROGRAMS,
)
"""Modules that are named for their command, with HELP, `add_arguments` and `run`."""

_INTERRUPTED = 130
_CLOSED_PIPE = 141
"""What a shell reports for SIGPIPE. With 0, a fault that nobody read would pass for success."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code, which is 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' names need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(argv)
        sys.stdout.flush()  # At exit, it would be too late to catch a closed pipe.
    except BrokenPipeError:
        # Python flushes both streams again at exit, and would report the same error there.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere, stream.fileno())
        return _CLOSED_PIPE
    return code


def _run(argv: Sequence[str] | None) -> int:
    try:
        words = list(sys.argv[1:] if argv is None else argv)
        remember(words)
        options = _parser(words).parse_args(words)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return int(options.run(options))
    except (InputError, Unmeasurable) as error:
        print(f"pytest-rsibench: error: {visible(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("pytest-rsibench: interrupted. Finished work is kept.", file=sys.stderr)
        return _INTERRUPTED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(visible(message))  # It may quote an argument.


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pytest-rsibench",
        description="Tools beside the plugin. To run a benchmark, use pytest.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # A program calls these for every answer, and must not wait for the others' imports.
    names = words[:1] if words and words[0] in _FOR_PROGRAMS else _SUBCOMMANDS
    for name in names:
        module = import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.HELP, description=module.HELP)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser
