"""How often a gate on the lower end of a user's axis passes when there is nothing to learn.

    python tests/benchmarks/own_axes.py [--files N] [--processes]

Each file's labels are coin flips, and each gets a whole pytest run. The axis is the system's score
less the control's, by problem. The gate asks that its lower end be above 0.

Starting processes would take most of the time, so the jobs run in this process, by the executor
of --rsi-debug. With --processes the runs are ordinary ones.
"""

import argparse
import contextlib
import gc
import inspect
import io
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import finite_files
import pytest

from pytest_rsibench.dispatch.inline import InlineJobs
from pytest_rsibench.stats.intervals import mean_interval

CHECK = """
import pytest


@pytest.mark.rsi_axis("gain")
def test_gain(rsi_system, rsi_control, rsi_score):
    theirs = {a.problem: a.score for a in rsi_control.attempts()}
    rsi_score({a.problem: a.score - theirs[a.problem] for a in rsi_system.attempts()})
"""
# An axis is clipped at 0, so a minimum of 0 itself would always pass.
MINIMUM = 1e-6
FLAGS = (
    *("-p", "pytest_rsibench.plugin", "--disable-plugin-autoload", "-p", "no:cacheprovider"),
    *("--rsi-suite=flips.csv", "--rsi-axes=gain"),
    *("--rsi-seeds=3", "--rsi-cycles=1", "--rsi-problems=70", "--rsi-budget=70"),
    *(f"--rsi-min=gain={MINIMUM:f}", "--rsi-gate-on=lower"),
)


class RecordKeeper:
    def pytest_rsi_report(self, record):
        self.record = record


def inline_jobs(context, *_, **__):
    return InlineJobs(context)


def run_on(number):
    finite_files.write_coin_flips(Path("flips.csv"), number)
    system = ("Perceptron", "NearestNeighbour")[number % 2]
    keeper, output = RecordKeeper(), io.StringIO()
    flags = [*FLAGS, f"--rsi-system=learners:{system}"]
    with contextlib.redirect_stdout(output):
        pytest.main(flags, plugins=[keeper])
    assert hasattr(keeper, "record"), output.getvalue()
    return keeper.record


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=200, metavar="N")
    parser.add_argument("--processes", action="store_true", help="make ordinary runs")
    options = parser.parse_args()
    passes = Counter()
    if not options.processes:
        mock.patch("pytest_rsibench.experiment.run.LocalJobs", inline_jobs).start()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.path.append(folder)
        Path("test_gain.py").write_text(CHECK)
        Path("learners.py").write_text(learners_source())
        for number in range(options.files):
            record = run_on(number)
            # A run that broke fails its gate too, and must not count as a right answer.
            assert record["axes"]["gain"]["interval"], record["axes"]["gain"]
            [gate] = [gate for gate in record["gates"] if gate["name"] == "gain"]
            by_seed = list(record["axes"]["gain"]["by_seed"].values())
            passes["by problem"] += gate["passed"]
            passes["over seeds alone"] += mean_interval(by_seed, 0.05)[0] >= MINIMUM
            print(f"{number + 1} files: passed {dict(passes)}", flush=True)
            shutil.rmtree(".rsibench")
            gc.freeze()  # pytest collects garbage as it ends, which would take ever longer.


def learners_source():
    """The two classifiers as a module of their own, so that their processes need no NumPy."""
    classes = map(inspect.getsource, (finite_files.Perceptron, finite_files.NearestNeighbour))
    return "\n\n".join(["from collections import Counter", *classes])


if __name__ == "__main__":
    main()
