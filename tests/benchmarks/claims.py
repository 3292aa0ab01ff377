"""How often real learners earn their claim, and how often impostors earn the one that they fake.

    python tests/benchmarks/claims.py [--runs N] [--seeds N] [--part I/N] [SYSTEM ...]

Each member of the zoo gets whole pytest runs, each on seeds and rows of its own. The column `plain`
counts the runs in which the claim's own contrasts are above 0, and `supported` those in which all
else holds too. So what a real learner loses is their difference.

Starting processes would take most of the time, so the jobs run in this process, by the executor
of --rsi-debug. With --processes the runs are ordinary ones.
"""

import argparse
import contextlib
import gc
import io
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from own_axes import RecordKeeper, inline_jobs

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.record.schema import Record

SCRIPTED = Path(__file__).resolve().parents[1] / "scripted"
FLAGS = ("-p", "pytest_rsibench.plugin", "--disable-plugin-autoload", "-p", "no:cacheprovider")
MOST_FALSE = 0.05
MOST_LOST = 0.12


def run_once(member, number, seeds):
    """Whether the claim's plain test passed, and whether the claim was supported."""
    keeper, output = RecordKeeper(), io.StringIO()
    with contextlib.redirect_stdout(output):
        code = pytest.main(["rsibench", *FLAGS, *member.options(number, seeds)], plugins=[keeper])
    # A run that broke supports nothing either, and must not count as an impostor that was stopped.
    assert code == 0, output.getvalue()
    record = msgspec.convert(keeper.record, Record, str_keys=True)
    verdict = record.claims[member.claim].verdict
    assert verdict != "not measured", output.getvalue()
    shutil.rmtree(".rsibench")
    gc.freeze()  # pytest collects garbage as it ends, which would take ever longer.
    further = [f"{member.claim}:{test.name}" for test in CLAIMS[member.claim].further]
    is_plain = all(record.contrasts[name].direction > 0 for name in (member.claim, *further))
    return is_plain, verdict == "supported"


def row(member, runs, seeds):
    started = time.process_time()
    results = [run_once(member, number, seeds) for number in range(runs)]
    seconds = (time.process_time() - started) / runs
    plain, supported = (sum(column) for column in zip(*results, strict=True))
    is_met = {
        "real": plain - supported <= MOST_LOST * runs,
        "impostor": supported <= MOST_FALSE * runs,
    }
    target = {True: "met", False: "MISSED", None: "-"}[is_met.get(member.kind)]
    rates = f"{plain / runs:.1%} | {supported / runs:.1%}"
    names = f"`{member.system}` | `{member.claim}` | {member.kind}"
    return f"| {names} | {rates} | {target} | {seconds:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help="only these classes")
    parser.add_argument("--runs", type=int, default=200, metavar="N", help="for each member")
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="for each run")
    parser.add_argument(
        "--part", default="1/1", metavar="I/N", help="every Nth member, from the Ith"
    )
    parser.add_argument("--processes", action="store_true", help="make ordinary runs")
    options = parser.parse_args()
    if not options.processes:
        mock.patch("pytest_rsibench.experiment.run.LocalJobs", inline_jobs).start()
    first, step = map(int, options.part.split("/"))
    print("| system | claim | kind | plain | supported | target | CPU s a run |")
    print("|---|---|---|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(SCRIPTED / "zoo.py", folder)
        sys.path.append(folder)
        from zoo import MEMBERS

        for member in MEMBERS[first - 1 :: step]:
            if not options.systems or member.system.partition("(")[0] in options.systems:
                print(row(member, options.runs, options.seeds), flush=True)


if __name__ == "__main__":
    main()
