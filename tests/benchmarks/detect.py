"""How often a run that `--rsi-detect` has sized shows the gain that it was given.

    python tests/benchmarks/detect.py [--experiments N]

Only the right and wrong answers are made up. The size comes from the product's `stats.power`, and
the verdict from its `stats.crossed`. Each experiment draws a new file. With an earlier run, that is
a pilot of 100 rows a seed on the same file, and the run that counts has fresh seeds.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from pytest_rsibench.stats import power
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import Rules


@dataclass(frozen=True)
class Case:
    name: str
    gain: float
    rows: int
    seeds: int
    differing: float = 0.2
    """The share of the answers that differ between the two sides."""
    redrawn: float = 0.0
    """The chance that a seed has an outcome of its own on a problem, and not the problem's."""
    seed_sd: float = 0.0
    """The spread of the seeds' true gains. It acts on the outcomes that are redrawn."""
    has_pilot: bool = False
    is_history: bool = False


CASES = [
    Case("one history", 0.05, 2000, 1, is_history=True),
    Case("5 seeds", 0.08, 1000, 5),
    Case("10 seeds", 0.05, 2000, 10),
    Case("10 seeds, half redrawn", 0.05, 2000, 10, redrawn=0.5),
    Case("pilot, two fifths differ", 0.07, 2000, 10, differing=0.4, has_pilot=True),
    Case("pilot, a tenth differ", 0.04, 2000, 10, differing=0.1, redrawn=0.5, has_pilot=True),
    Case("pilot, seeds vary by 0.03", 0.05, 2000, 10, redrawn=0.5, seed_sd=0.03, has_pilot=True),
    Case("pilot, one history", 0.07, 3000, 1, differing=0.4, has_pilot=True, is_history=True),
]


def outcomes(case, generator, count, luck=0.0):
    """The new answer's score less the old one's."""
    gain = np.clip(case.gain + luck, -case.differing, case.differing)
    broken, fixed = (case.differing - gain) / 2, (case.differing + gain) / 2
    return generator.choice([-1.0, 0.0, 1.0], count, p=[broken, 1 - case.differing, fixed])


def examine(case, design, of_rows, generator):
    cells = []
    for seed in range(design.seeds):
        rows = generator.permutation(case.rows)[: design.exam]
        is_redrawn = generator.random(len(rows)) < case.redrawn
        luck = generator.normal(0, case.seed_sd / case.redrawn) if case.seed_sd else 0.0
        values = np.where(is_redrawn, outcomes(case, generator, len(rows), luck), of_rows[rows])
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            cells.append(Cell(seed, "task", str(row), 1, value / len(rows), 1 / len(rows), True))
    return cells


def measure(case, experiments):
    """The share of the runs that showed the gain, their median size, and how many were refused."""
    generator = np.random.default_rng(0)
    pilot = power.Design(case.seeds, (case.rows,), 100, Rules(over_problems=case.is_history))
    shown, sizes = [], []
    for _ in range(experiments):
        of_rows, noise = outcomes(case, generator, case.rows), power.Noise()
        if case.has_pilot:
            noise = power.noise_of(examine(case, pilot, of_rows, generator), pilot)
        design = power.with_enough_exam(replace(pilot, exam=1), noise, case.gain)
        if design:
            low, _ = estimate(examine(case, design, of_rows, generator), design.rules).interval()
            shown.append(low > 0)
            sizes.append(design.exam)
    return np.mean(shown), int(np.median(sizes)), experiments - len(shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", type=int, default=200)
    experiments = parser.parse_args().experiments
    print("| run | gain | rows in the file | rows a seed | shown | refused |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in CASES:
        share, size, refused = measure(case, experiments)
        print(f"| {case.name} | {case.gain} | {case.rows:,} | {size:,} | {share:.0%} | {refused} |")


if __name__ == "__main__":
    main()
