"""`verify`: whether a record's conclusions follow from its measurements."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_rsibench.contract.errors import InputError

if TYPE_CHECKING:
    from pytest_rsibench.record.schema import Record

NAME = "verify"
HELP = "Recompute every score, claim and gate from a record's measurements. Exit 1 on a mismatch."

_MOST_SHOWN = 20
# The project's own configuration must not add to the rerun, or have its files overwritten by it.
_CLEARED = (
    *("axes", "baseline", "budget", "checkpoints", "cluster", "html", "json", "markdown"),
    *("max_drop", "memory", "min", "problems", "require", "resume", "suite", "timeout", "weight"),
    *("forbid", "allow_write"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("record", metavar="RECORD", type=Path, help="a record, or a run's folder")
    add("--rerun", action="store_true", help="also repeat one seed; this runs the record's system")
    add("--seed", type=int, help="the seed to repeat (default: the first)")


def run(options: argparse.Namespace) -> int:
    from pytest_rsibench.record import files, verification

    record = files.load(options.record)
    if options.seed is not None and (not options.rerun or options.seed not in record.seeds):
        raise InputError(f"--seed goes with --rerun, and is one of the record's: {record.seeds}.")
    failed = _show(
        verification.mismatches(record),
        f"Every score, claim and gate follows from the record's {len(record.measurements):,} "
        "measurements.\nThat does not show that the measurements themselves are true.",
    )
    if options.rerun:
        seed = record.seeds[0] if options.seed is None else options.seed
        rerun = _rerun(record, seed)
        for what in ("system", "evaluator"):
            if len({getattr(r.provenance, f"{what}_hash") for r in (record, rerun)}) > 1:
                print(f"Note: the {what}'s source here is not the one that made the record.")
        compared, found = verification.rerun_mismatches(record, rerun, seed)
        if not compared:
            raise InputError(
                f"The record has no built-in check of seed {seed}. Try another --seed."
            )
        failed |= _show(
            found,
            f"Seed {seed} gave the same figures again, in {compared} built-in checks.\n"
            "That says nothing of the other seeds, or of how the seeds were chosen.",
        )
    return int(failed)


def _show(mismatches: list[str], otherwise: str) -> bool:
    from pytest_rsibench.reports.phrases import visible

    for line in mismatches[:_MOST_SHOWN]:
        print(visible(f"Mismatch in {line}"))
    if len(mismatches) > _MOST_SHOWN:
        print(f"... and {len(mismatches) - _MOST_SHOWN:,} more.")
    if not mismatches:
        print(otherwise)
    return bool(mismatches)


def _rerun(record: "Record", seed: int) -> "Record":
    from pytest_rsibench.record import files

    with tempfile.TemporaryDirectory() as folder:
        command = [
            *(sys.executable, "-m", "pytest", "rsibench", "-q", f"--rsi-dir={folder}"),
            *("-o", f"cache_dir={folder}/cache", "-o", "addopts=", "-o", "log_file="),
            *("-o", "rsi_plan=false", "-o", "rsi_chain_axes=false"),
            *(word for name in _CLEARED for word in ("-o", f"rsi_{name}=")),
            *("-k", f"seed{seed:0{max(3, len(str(record.seeds[-1])))}}"),
            *_options(record),
        ]
        done = subprocess.run(
            command, env=_environment(), capture_output=True, text=True, errors="replace"
        )
        if (path := next(Path(folder).glob("runs/*/record.json"), None)) is None:
            raise InputError(
                "The rerun could not start. Run this in the directory where the record's run was "
                f"started.\n{(done.stderr or done.stdout).strip()}"
            )
        return files.load(path)


def _environment() -> dict[str, str]:
    """$PYTEST_ADDOPTS can name output files too."""
    by_hand = os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    options = "-p pytest_rsibench.plugin" if by_hand else ""
    return {**os.environ, "PYTEST_ADDOPTS": options, "PYTHONDONTWRITEBYTECODE": "1"}


def _options(record: "Record") -> list[str]:
    from pytest_rsibench.axes import NAMES

    settings = record.settings
    values: list[tuple[str, object]] = [
        ("system", record.system),
        ("protocol", record.protocol),
        ("suite", settings.suite),
        ("seeds", len(record.seeds)),
        ("first-seed", record.seeds[0]),
        ("axes", ",".join(axis for axis in settings.axes if axis in NAMES) or "ssm"),
        ("claims", ",".join(settings.claims)),
        ("timeout", settings.timeout),
        ("memory", settings.memory and f"{settings.memory / 2**20:f}M"),
        ("forbid", ",".join(settings.forbid) or None),
        *(("allow-write", path) for path in settings.allow_write),
        *(("control", control) for control in settings.controls),
        *settings.sizes.items(),
    ]
    flags = ["--rsi-chain-axes"] if settings.chain_axes else []
    return [*flags, *(f"--rsi-{name}={value}" for name, value in values if value is not None)]
