"""`spend`: declares a cost from any command of a program. Outside a run it does nothing."""

import argparse

from pytest_rsibench.contract import spend
from pytest_rsibench.contract.errors import InputError

HELP = "In a program under test: declare what a call cost."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokens", type=int, metavar="N")
    parser.add_argument("--usd", type=float, metavar="X")


def run(options: argparse.Namespace) -> int:
    if options.tokens is None and options.usd is None:
        raise InputError("Say what was spent: --tokens=N, --usd=X, or both.")
    try:
        spend(tokens=options.tokens, usd=options.usd)
    except ValueError as error:
        raise InputError(str(error)) from None
    return 0
