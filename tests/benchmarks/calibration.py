"""How often the statistics are right, in simulated experiments whose truth is known.

    python tests/benchmarks/calibration.py [--experiments N]

Only the held-out scores are simulated. The product's own code makes every verdict and interval.
Here each seed has problems of its own; finite_files.py has them share one file.
"""

import argparse
import math
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pytest_rsibench import Measurement
from pytest_rsibench.axes import itq, smd
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.schema import FORMAT, SCORING, Record, Settings
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import Rules

SEEDS = (3, 5, 10, 20)
CYCLES = 10
TASKS = 3
START = 0.4
NOISE = 0.05
"""The standard deviation of a gain between seeds."""
SHARE = 0.4
"""The true share of the headroom that a learner gains."""
CRASHES = 0.2


def supported(gains):
    """Whether a record with these gains, one per seed, supports `improves`."""
    measurements = [
        Measurement(
            axis="contrast:improves",
            seed=seed,
            value=gain,
            details={
                "against": "frozen",
                "system": {"score": START + gain, "spent": CYCLES},
                "control": {"score": START, "spent": 0},
            },
        )
        for seed, gain in enumerate(gains.tolist())
    ]
    raw = Record(
        format=FORMAT,
        scoring=SCORING,
        protocol="measured",
        system="simulated",
        suite=None,
        seeds=list(range(len(gains))),
        settings=Settings(axes=[], weights={}),
        measurements=measurements,
    )
    return assess(raw).claims["improves"].verdict == "supported"


def random_walk(generator, seeds):
    return supported(generator.normal(0, NOISE / math.sqrt(CYCLES), (seeds, CYCLES)).sum(axis=1))


def rare_collapse(generator, seeds):
    """Small gains that rare large losses cancel: the mean is 0, but the noise is not symmetric."""
    gains = np.where(generator.random(seeds) < 0.1, -0.27, 0.03)
    return supported(gains + generator.normal(0, 0.01, seeds))


def real_gain(generator, seeds, deviations):
    return supported(generator.normal(deviations * NOISE, NOISE, seeds))


def useless_part(generator, seeds):
    """Whether a level-4 part that changes, to no effect, raises `smd` above a useful level 1."""
    scores = generator.normal([START + 0.3, START, START + 0.3], NOISE, (seeds, 3)).tolist()
    measurements = [
        Measurement(
            axis="smd",
            seed=seed,
            value=None,
            details={
                "gain": system - START,
                "levels": [1, 4],
                "losses": {"1": system - without_1, "4": system - without_4},
            },
        )
        for seed, (system, without_1, without_4) in enumerate(scores)
    ]
    return smd.summarize(measurements, Rules()).metrics.get("depth") == 4


def axis_covers(generator, seeds, crashes=0.0):
    """Headroom varies, a seed's tasks share its luck, and a seed that crashes gains nothing."""
    starts = generator.uniform(START - 0.2, START + 0.2, (seeds, TASKS))
    luck = generator.normal(0, NOISE, (seeds, 1)) + generator.normal(0, NOISE, (seeds, TASKS))
    gains = (SHARE * (1 - starts) + luck) * (generator.random((seeds, 1)) >= crashes)
    measurements = [
        Measurement(
            axis="itq",
            seed=seed,
            task=str(task),
            value=float(gains[seed, task]),
            out_of=float(1 - start),
            details={
                "cycles": [0, CYCLES],
                "curve": [float(start), float(start + gains[seed, task])],
            },
        )
        for (seed, task), start in np.ndenumerate(starts)
    ]
    low, high = itq.summarize(measurements, Rules()).interval
    return low <= SHARE * (1 - crashes) <= high


def contrast_covers(generator, seeds, crashes=0.0):
    gain = SHARE * (1 - START)
    gains = generator.normal(gain, NOISE, seeds) * (generator.random(seeds) >= crashes)
    low, high = estimate(
        [Cell(s, "", None, 0, x, 1) for s, x in enumerate(gains)], Rules()
    ).interval()
    return low <= gain * (1 - crashes) <= high


@dataclass(frozen=True)
class Row:
    title: str
    experiment: Callable[[np.random.Generator, int], bool]
    least: float = 0.0
    most: float = 1.0

    @property
    def target(self):
        if self.least:
            return f"≥ {self.least:.0%}"
        return f"≤ {self.most:.1%}" if self.most < 1 else "none"


ROWS = {
    "walk": Row("false `supported`: a random walk", random_walk, most=0.035),
    "useless": Row("a useless level-4 part raises `smd`", useless_part, most=0.035),
    "axis": Row("coverage of an axis: smooth noise", axis_covers, least=0.93),
    "contrast": Row("coverage of a contrast: smooth noise", contrast_covers, least=0.93),
    **{
        f"power {size}": Row(f"power: a gain of {size} SD", partial(real_gain, deviations=size))
        for size in (0.5, 1, 2)
    },
    "axis crashes": Row(
        "coverage of an axis: a fifth of seeds crash", partial(axis_covers, crashes=CRASHES)
    ),
    "contrast crashes": Row(
        "coverage of a contrast: a fifth of seeds crash", partial(contrast_covers, crashes=CRASHES)
    ),
    "collapse": Row("false `supported`: a tenth of seeds lose what the rest gain", rare_collapse),
}


def rate(name, seeds, experiments):
    """The share of experiments that came out true. Each cell has a random stream of its own."""
    generator = np.random.default_rng([zlib.crc32(name.encode()), seeds])
    return sum(ROWS[name].experiment(generator, seeds) for _ in range(experiments)) / experiments


def main(arguments=None):
    """Print the table. The exit status is 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", type=int, default=2000, metavar="N", help="per cell")
    experiments = parser.parse_args(arguments).experiments
    if experiments < 1:
        parser.error(f"--experiments must be 1 or more, not {experiments}.")
    print("| share of experiments | target |", *(f"{seeds} seeds |" for seeds in SEEDS))
    print("|---|---|" + "--:|" * len(SEEDS))
    missed = False
    for name, row in ROWS.items():
        cells = []
        for seeds in SEEDS:
            share = rate(name, seeds, experiments)
            met = row.least <= share <= row.most
            missed |= not met
            cells.append(f"{share:.1%}{'' if met else ' (missed)'} |")
        print(f"| {row.title} | {row.target} |", *cells, flush=True)
    print(
        f"\n{experiments:,} experiments a cell. The standard error is "
        f"{100 * math.sqrt(0.05 * 0.95 / experiments):.1f} points at 5% or 95%, and at most "
        f"{100 * math.sqrt(0.25 / experiments):.1f}."
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
