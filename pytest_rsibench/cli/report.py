"""`report`: any format again, from a record."""

import argparse
import sys
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import terminal
from pytest_rsibench.reports.formats import render
from pytest_rsibench.store.store import write_atomically

HELP = "Make a record's reports again, without running anything. With no option, its summary."

_FORMATS = ("html", "markdown", "json", "junit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", metavar="RECORD", type=Path, help="a record, or a run's folder")
    for kind in _FORMATS:
        parser.add_argument(f"--{kind}", metavar="FILE", help="write this format; - for stdout")


def run(options: argparse.Namespace) -> int:

    record = files.load(options.record)
    targets = {kind: target for kind in _FORMATS if (target := getattr(options, kind))}
    for kind, target in targets.items():
        if kind != "json" and Path(target).resolve() == files.locate(options.record).resolve():
            raise InputError(f"--{kind}={target} would overwrite the record. Name another file.")
    for kind, target in targets.items():
        _write(kind, record, target)
    if not targets:
        print(terminal.as_text(record))
    return 0


def _write(kind: str, record: Record, target: str) -> None:

    content = render(kind, record)
    if target == "-":
        sys.stdout.write(content.decode())
        return
    try:
        write_atomically(Path(target), content)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another file.") from None
