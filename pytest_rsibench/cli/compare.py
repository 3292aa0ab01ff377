"""`compare`: a league table of several runs, or a verdict from results that are no records."""

import argparse
import os
import re
from pathlib import Path

from pytest_rsibench.cli._files import add_figures, figures, record_path, write
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record.league import leagues, load_entry
from pytest_rsibench.reports.formats import FIGURE_FORMATS, LEAGUE_FORMATS, render_leagues
from pytest_rsibench.reports.outputs import Output, inputs_of_compared

HELP = (
    "Rank records, or RSI-Bench's JSON files, with every pair contrasted. Or judge tables and logs."
)

_OF_A_RECORD = re.compile(rb'"scoring"\s*:\s*\d|"composite_score"')
_FIRST_BYTES = 2**24
_OF_A_RUN = ("record.json", "run.json", "started.json")
_VERDICT_FORMATS = ("html", "markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "records", metavar="RECORD", nargs="+", help="a record or a run; or results, oldest first"
    )
    for kind in LEAGUE_FORMATS:
        parser.add_argument(f"--{kind}", metavar="FILE", help="write this format; - for stdout")
    add_figures(parser)


def run(options: argparse.Namespace) -> int:
    others = [Path(typed) for typed in options.records if not _names_results(typed)]
    has_results = len(others) < len(options.records)
    # Beside results, a name that leads nowhere is a slip, which their reader reports.
    if has_results and not any(record_path(path).exists() for path in others):
        return _judge_results(options)
    paths = [record_path(Path(typed)) for typed in options.records]
    entries = list(map(load_entry, paths, options.records))
    found = leagues(entries)
    targets = {kind: target for kind in LEAGUE_FORMATS if (target := getattr(options, kind))}
    made = [
        Output(f"--{kind}", Path(target), render_leagues(kind, found))
        for kind, target in targets.items()
    ]
    write(made + figures(options, found), inputs_of_compared(paths, entries))
    if "-" not in targets.values():
        print(render_leagues("text", found).decode(), end="")
    return 0


def _names_results(typed: str) -> bool:
    """Whether it is for `--rsi-results`. What may be a record, even a damaged one, is not."""
    path = Path(typed)
    if not os.path.exists(typed):  # noqa: PTH110, since a path with arguments may be too long.
        return typed.endswith(")")
    if path.is_dir():
        return not any((path / name).exists() for name in _OF_A_RUN)
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES).replace(b"\0", b"")  # It may be in UTF-16.
    return bool(start.strip()) and not _OF_A_RECORD.search(start)


def _judge_results(options: argparse.Namespace) -> int:
    from pytest_rsibench.cli._project import runs_home
    from pytest_rsibench.experiment import api

    for kind in (*LEAGUE_FORMATS, *FIGURE_FORMATS):
        if getattr(options, kind) and kind not in _VERDICT_FORMATS:
            raise InputError(
                f"--{kind} is for a ranking of records. For results, use --html or --markdown, or "
                "afterwards `pytest-rsibench report latest` and `export latest`."
            )
    targets = {kind: getattr(options, kind) for kind in _VERDICT_FORMATS}
    outputs = {kind: "/dev/stdout" if name == "-" else name for kind, name in targets.items()}
    result = api.run(results=options.records, dir=runs_home(), **outputs)
    if "-" not in targets.values():
        print(result)
    return 0 if result.passed else 1
