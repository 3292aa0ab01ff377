"""How often a league table separates any two of five equal systems, in simulation.

    python tests/benchmarks/league.py [EXPERIMENTS]

Each system is right on a row with a chance that the row, the seed, and its own luck on that row
and at that seed decide. Over all possible rows and seeds, the five are equal.
"""

import sys

import numpy as np
from scipy.special import expit

from pytest_rsibench.record.league import Standing, ranked
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import Rules

EXAM = 20


def ranks(rng, *, seeds, rows, leads=(0, 0, 0, 0, 0)):
    """With `rows` None, every seed draws new problems."""
    total = rows or EXAM * seeds
    exams = [
        rng.permutation(total)[:EXAM] if rows else np.arange(EXAM) + seed * EXAM
        for seed in range(seeds)
    ]
    ease, shared_luck, standings = rng.normal(size=total), rng.normal(0, 0.3, seeds), []
    for number, lead in enumerate(leads):
        knack, luck = rng.normal(0, 1, total), rng.normal(0, 0.3, seeds)
        cells = [
            Cell(seed, "task", str(row), 1, float(right), 1.0)
            for seed, exam in enumerate(exams)
            for chances in [expit(lead + ease[exam] + knack[exam] + shared_luck[seed] + luck[seed])]
            for row, right in zip(exam, rng.random(EXAM) < chances, strict=True)
        ]
        standings.append(Standing(None, number, None, cells, estimate(cells, Rules()).value))
    ranked(standings, Rules())
    return [one.rank for one in standings]


def separated(experiments, **set_up):
    rng = np.random.default_rng(0)
    return np.mean([max(ranks(rng, **set_up)) > 1 for _ in range(experiments)])


if __name__ == "__main__":
    experiments = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| held-out problems | 3 seeds | 5 | 10 |\n|---|--:|--:|--:|")
    for rows in (None, 20, 100):
        rates = (f"{separated(experiments, seeds=seeds, rows=rows):.1%}" for seeds in (3, 5, 10))
        print(
            f"| {f'{rows} rows' if rows else 'new at each seed'} | {' | '.join(rates)} |",
            flush=True,
        )
