"""`check`: the contract, tried in seconds, before a run spends money."""

import argparse
import textwrap

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.reports.text import visible

HELP = "Try a system against the contract, and say what it can earn. Exit 1 on a fault."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("factory", metavar="FACTORY", help="pkg.module:name or path/file.py:name")
    add("--suite", help="as for --rsi-suite (default: the factory's, else programs)")
    add("--history", action="append", metavar="VERSION", help="as for --rsi-history; repeatable")
    add("--budget", type=int, default=40, help="the most units for one cycle (default: 40)")
    add("--timeout", type=float, default=60, help="seconds for one call (default: 60)")


def run(options: argparse.Namespace) -> int:
    from pytest_rsibench.cli._checkup import check_up  # It imports pytest, which is slow.

    if options.budget < 1 or not options.timeout > 0:
        raise InputError("--budget and --timeout must be above 0.")
    result = check_up(
        options.factory, options.suite, options.budget, options.timeout, options.history
    )
    lines = [result.subject, *result.data, ""]
    for name, outcome, message in result.findings:
        lines += [f"{outcome:<6} {name}", *_indented(message)]
    if result.prospects:
        lines += ["", f"Can earn: {', '.join(n for n, why in result.prospects.items() if not why)}"]
        for name, why in result.prospects.items():
            lines += [f"Not yet: {name}", *_indented(why)] if why else []
    print(visible("\n".join(lines)))
    return int(any(found.outcome == "FAULT" for found in result.findings))


def _indented(message: str) -> list[str]:
    """A sentence, wrapped, and the traceback under it as it is."""
    first, *rest = visible(message).split("\n")
    return [f"       {line}" for line in (*textwrap.wrap(first, 73), *rest)]
