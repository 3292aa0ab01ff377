"""`rescore`: a new record from a run's stored answers and a mended scorer."""

import argparse
from pathlib import Path

from pytest_rsibench.cli._files import (
    add_run,
    check_targets,
    inputs_of,
    stored_run,
    suite_file,
    write,
)
from pytest_rsibench.record import files
from pytest_rsibench.reports import terminal
from pytest_rsibench.reports.outputs import Output
from pytest_rsibench.reports.text import visible

HELP = "Score a run's stored answers again, with no call to the system. Exit 1 if a gate fails."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add = parser.add_argument
    add("--suite", required=True, help="as for --rsi-suite: the same problems, scored anew")
    add("--json", metavar="FILE", help="write the new record here")
    add("--jobs", metavar="N", help="how many seeds are scored at once (default: 1)")
    add("--retry-on", metavar="MODULE:ERROR", action="append", help="as --rsi-retry-on")
    add("--retry-for", metavar="SECONDS", help="as --rsi-retry-for")
    add("--max-usd", metavar="USD", help="a cap on the run and this together (default: the run's)")
    add("--max-tokens", metavar="N", help="the same, for tokens")


def run(options: argparse.Namespace) -> int:
    from pytest_rsibench.cli._project import request_here  # It imports pytest, which is slow.
    from pytest_rsibench.experiment.rescoring import rescore

    stored = stored_run(options.name, options.dir)
    inputs = inputs_of(stored) | {suite_file(options.suite): "the suite's file"}
    check_targets({"--json": options.json}, inputs)
    # A request must name a system, though this one is never imported.
    names = ("suite", "jobs", "retry_on", "retry_for", "max_usd", "max_tokens")
    given = {name: getattr(options, name) for name in names}
    given["system"] = "unused:unused"
    with rescore(stored, *request_here(given, hooks=True)) as (record, notes):
        if options.json:
            write([Output("--json", Path(options.json), files.encode(record), record)], inputs)
    if options.json != "-":
        notes += [f"record: {options.json}" if options.json else "Add --json=FILE to keep it."]
        print(visible("\n".join([terminal.as_text(files.masked(record)), "", *notes])))
    return int(not all(gate.passed for gate in record.gates))
