"""`practice`: one cycle's problems and scores, for the command `modify` of a program."""

import argparse
import sys

from pytest_rsibench.contract import BudgetExhausted, child_requests
from pytest_rsibench.contract.errors import InputError

HELP = "In a program's `modify`: list problems, and score answers. Exit 3 past the budget."

_ACTIONS = ("problems", "score", "feedback", "expected", "query", "propose", "remaining")
_READING = ("score", "feedback", "query", "propose")
_PAST_THE_BUDGET = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=_ACTIONS, help="an answer or a goal is read from stdin")
    parser.add_argument("id", metavar="ID", type=int, nargs="?", help="as `problems` lists it")


def run(options: argparse.Namespace) -> int:
    text = sys.stdin.read().removesuffix("\n") if options.action in _READING else ""
    try:
        print(child_requests.ask("practice", options.action, options.id, text))
    except BudgetExhausted as error:
        print(error, file=sys.stderr)
        return _PAST_THE_BUDGET
    except (RuntimeError, ValueError) as error:
        raise InputError(str(error)) from None
    return 0
