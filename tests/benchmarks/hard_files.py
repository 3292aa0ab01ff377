"""How often the statistics are right on small histories, one-row tasks, groups and extreme scores.

    python tests/benchmarks/hard_files.py [EXPERIMENTS]

Only the right and wrong answers are made up. The intervals are the plugin's own.
"""

import sys
import zlib
from itertools import product

import numpy as np

from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import PROBLEM_LOOKS, Rules, alpha_of_history

GAIN = 0.15
DROP = 0.05


def cells(values, one_row_tasks=False):
    """`values` has a row for each seed, and a column for each problem."""
    return [
        Cell(seed, str(row) if one_row_tasks else "", str(row), 1, value, 1.0, True)
        for seed, some in enumerate(values.tolist())
        for row, value in enumerate(some)
    ]


def gains(dice, rows, seeds, start, gain, samples):
    """A system that samples has its own chance on each row. One that does not repeats itself."""
    chance = np.array([start, start + gain])[:, None, None]
    if samples:
        reach = min(0.25, start, 1 - start - gain)
        chance = chance + dice.uniform(-reach, reach, (2, 1, rows))
    right = dice.random((2, seeds if samples else 1, rows)) < chance
    before, after = np.broadcast_to(right, (2, seeds, rows)).astype(float)
    return after - before


def grouped_gains(dice, seeds, gain):
    """20 groups of 10 rows, each group's mean as one problem. Groups are easy or hard."""
    chance = np.array([0.4, 0.4 + gain])[:, None, None] + dice.choice([-0.35, 0.35], (2, 20, 1))
    before, after = (dice.random((2, 20, 10)) < chance).mean(axis=2)
    return np.tile(after - before, (seeds, 1))


def settings():
    """Each setting's name, its true gain, whether it is a history, and how its cells are drawn."""
    for samples, kind in ((False, "deterministic"), (True, "sampling")):
        for rows in (20, 50, 200):
            yield (
                f"two versions, {kind}, {rows} rows",
                GAIN,
                True,
                lambda d, g, n=rows, s=samples: cells(gains(d, n, 3 if s else 1, 0.5, g, s)),
            )
        yield (
            f"30 tasks of one row, {kind}",
            GAIN,
            False,
            lambda d, g, s=samples: cells(gains(d, 30, 5, 0.5, g, s), one_row_tasks=True),
        )
    yield "20 groups of 10 rows", GAIN, False, lambda d, g: cells(grouped_gains(d, 5, g))
    for start in (0.02, 0.93):
        yield (
            f"22 rows, deterministic, from {start}",
            0.05,
            False,
            lambda d, g, start=start: cells(gains(d, 22, 5, start, g, False)),
        )


def rates(name, gain, is_history, draw, experiments):
    """False `supported`, coverage and power."""
    dice, hits = np.random.default_rng(zlib.crc32(name.encode())), np.zeros(3)
    rules = Rules(over_problems=is_history)
    for _ in range(experiments):
        null, (low, high) = (estimate(draw(dice, g), rules).interval() for g in (0, gain))
        hits += null[0] > 0, low <= gain <= high, low > 0
    return hits / experiments


def passes_no_worse(rows, fixed, experiments):
    """How often a version passes that is worse by exactly DROP, and fixes this share of rows."""
    dice, passed = np.random.default_rng(rows), 0
    for _ in range(experiments):
        changes = dice.choice([1, -1, 0], (1, rows), p=[fixed, fixed + DROP, 1 - 2 * fixed - DROP])
        passed += estimate(cells(changes), Rules(over_problems=True)).interval()[0] >= -DROP
    return passed / experiments


def stopping_early(rows, samples, experiments):
    """False `supported` and coverage for a history that stops as soon as a look shows a gain."""
    dice, hits = np.random.default_rng([rows, samples]), np.zeros(2)

    def interval(gain):
        values = gains(dice, rows, 1, 0.5, gain, samples)
        for look in (look for look in PROBLEM_LOOKS if look < rows):
            ends = estimate(cells(values[:, :look]), Rules(over_problems=True)).interval(
                alpha_of_history(is_at_end=False)
            )
            if ends[0] > 0 or (look >= 100 and values[:, :look].mean() <= 0):
                return ends
        return estimate(cells(values), Rules(over_problems=True)).interval(
            alpha_of_history(is_at_end=True)
        )

    for _ in range(experiments):
        low, high = interval(GAIN)
        hits += interval(0)[0] > 0, low <= GAIN <= high
    return hits / experiments


def main(experiments=2000):
    print("| setting | false `supported` | covered | power |\n|---|--:|--:|--:|")
    for setting in settings():
        figures = " | ".join(f"{rate:.1%}" for rate in rates(*setting, experiments))
        print(f"| {setting[0]} | {figures} |", flush=True)
    for fixed in (0, 0.15):
        shares = (f"{passes_no_worse(rows, fixed, experiments):.1%}" for rows in (20, 50, 200))
        print(f"no-worse passes, with {fixed:.0%} of rows fixed: {' / '.join(shares)}")
    for rows, samples in product((20, 50, 200), (False, True)):
        false, covered = stopping_early(rows, samples, experiments)
        print(f"stopping early, {rows} rows, {samples=}: false {false:.1%}, covered {covered:.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
