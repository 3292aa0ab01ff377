"""How often a run that may stop early is right, with the product's own looks and rule.

    PYTHONPATH=tests python tests/benchmarks/early_stop.py [--experiments N]

The control scores 0.5. Problems are either generated afresh, with gains that vary over seeds by an
SD of 0.05, or are the same 20 rows of a new file in each experiment, as in finite_files.py.
"""

import argparse
import zlib
from functools import partial

import numpy as np
from benchmarks.finite_files import experiment

from pytest_rsibench.record.stopping import gain_is_settled
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import Rules, alpha_after, looks

CONTROL, SD = 0.5, 0.05


def generated(generator, seeds, gain):
    gains = generator.normal(gain, SD, seeds).tolist()
    return [Cell(seed, "task", None, 1, one, 1) for seed, one in enumerate(gains)]


def rows(system, generator, seeds, gain):
    return experiment(generator, system, "20 rows", seeds, gain)[0]


PROBLEMS = {
    "generated": generated,
    "20 rows, deterministic": partial(rows, "deterministic"),
    "20 rows, sampling": partial(rows, "sampling"),
}


def last_look(cells, most):
    for seeds in (*looks(most), most):
        gain = estimate(
            [cell for cell in cells if cell.seed < seeds], Rules(alpha_after(seeds, most))
        ).contrast()
        if gain_is_settled(gain, CONTROL):
            break
    return gain


def rates(problems, most, gain, experiments):
    """`supported`, coverage, and the mean number of seeds."""
    generator = np.random.default_rng([zlib.crc32(problems.encode()), most, round(100 * gain)])
    ends = [last_look(PROBLEMS[problems](generator, most, gain), most) for _ in range(experiments)]
    return np.mean(
        [(e.direction > 0, e.interval[0] <= gain <= e.interval[1], e.n) for e in ends], 0
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", type=int, default=2000, metavar="N", help="per cell")
    experiments = parser.parse_args().experiments
    print("| problems | true gain | `supported` | covered | mean seeds |\n|---|--:|--:|--:|--:|")
    for problems in PROBLEMS:
        for gain in (0, 0.05, 0.15) if problems == "generated" else (0, 0.15):
            columns = np.array([rates(problems, most, gain, experiments) for most in (10, 20)]).T
            cells = (" / ".join(f"{x:.1f}" for x in c) for c in columns * [[100], [100], [1]])
            print(f"| {' | '.join([problems, f'{gain:g}', *cells])} |", flush=True)
    print(f"\nPer cent with at most 10 / 20 seeds, of {experiments:,} experiments each.")


if __name__ == "__main__":
    main()
