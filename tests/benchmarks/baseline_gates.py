"""How often a baseline's gates fail, with the product's own gates.

    python tests/benchmarks/baseline_gates.py [--experiments N] [--rows N] [--model NAME]

Each experiment is two runs of 10 seeds on one file, of which only the right and wrong answers are
made up. Training takes the score from 0.4 to 0.7, less the true drop, give or take the seeds' SD.
There are gates on the score and on four axes. Each axis is a gain over the untrained exam, as a
share of the headroom: one of the final exam, and three of exams of their own.
"""

import argparse
import zlib
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from pytest_rsibench.axes.measurement import Cells, Measurement
from pytest_rsibench.axes.pooling import clip, ratio
from pytest_rsibench.record.baseline import baseline_gates
from pytest_rsibench.record.earlier_run import as_baseline
from pytest_rsibench.record.schema import SCORING, AxisResult, Record, Settings

START, END, SEEDS = 0.4, 0.7, 10
AXES = ("a", "b", "c", "d")
SEED_SDS = (0, 0.02, 0.05)
MODELS = {"alike": 0.0, "mixed": 1.6, "nearly-deterministic": 15.0}
"""How much the rows differ in difficulty, in units of the noise of one answer.

With `alike` every answer is a toss of the same coin, which is the noisiest that a system can be.
Two answers to one row differ 42% of the time with it, and 18% and 2% with the others.
"""


@dataclass
class File:
    difficulty: np.ndarray
    spread: float

    def answers(self, generator, scores):
        """Right or wrong, with the shape (seeds, rows), given each seed's true score."""
        skill = ndtri(np.clip(scores, 0.01, 0.99)) * np.hypot(1, self.spread)
        chance = ndtr(skill[:, None] - self.spread * self.difficulty)
        return (generator.random(chance.shape) < chance).astype(float)


def measurements(topic, **columns):
    """A check for each seed. Each column has the shape (seeds, rows)."""
    seeds, rows = columns["out_of"].shape
    found = []
    for seed in range(seeds):
        weighted = {name: (column[seed] / rows).tolist() for name, column in columns.items()}
        cells = Cells(["task"] * rows, list(map(str, range(rows))), [1] * rows, weighted, True)
        value, out_of = sum(weighted["value"]), sum(weighted["out_of"])
        found.append(Measurement(axis=topic, value=value, out_of=out_of, seed=seed, cells=cells))
    return found


def simulated_run(generator, file, end, seed_sd):
    """A record with no more than the baseline's gates read."""
    start = file.answers(generator, np.full(SEEDS, START))
    trained = generator.normal(end, seed_sd, SEEDS)
    exams = [file.answers(generator, trained) for _ in AXES]
    record = Record(
        format=1,
        scoring=SCORING,
        protocol="measured",
        system="simulated",
        suite=None,
        seeds=list(range(SEEDS)),
        settings=Settings(axes=list(AXES), weights={}),
        measurements=measurements(
            "contrast:improves", value=exams[0] - start, system=exams[0], out_of=np.ones_like(start)
        ),
    )
    for axis, exam in zip(AXES, exams, strict=True):
        checks = measurements(axis, value=exam - start, out_of=1 - start)
        record.measurements += checks
        # The gates ask only whether the axis has an interval, and work out their own.
        record.axes[axis] = AxisResult(
            status="measured", score=clip(ratio(checks)), interval=(0, 1)
        )
    return record


RULES = (
    "no `--rsi-max-drop`",
    "the same, if any drop of more than 0.05 in the score failed",
    "0.02, the score's gate alone",
)


def experiment(generator, model, rows, seed_sd, drop):
    """Whether the run fails under each of the RULES."""
    file = File(generator.normal(size=rows), MODELS[model])
    before = simulated_run(generator, file, END, seed_sd)
    now = simulated_run(generator, file, END - drop, seed_sd)
    default = baseline_gates(now, as_baseline(before, "old.json", now, None))
    fails = not all(gate.passed for gate in default)
    gates = baseline_gates(now, as_baseline(before, "old.json", now, 0.02))
    [given] = [gate for gate in gates if gate.name == "baseline:score"]
    return fails, fails or given.value > 0.05 + 1e-9, not given.passed


def rates(model, rows, seed_sd, drop, experiments):
    """The share of runs that fail under each of the RULES."""
    generator = np.random.default_rng(zlib.crc32(f"{model} {rows} {seed_sd} {drop}".encode()))
    return np.mean(
        [experiment(generator, model, rows, seed_sd, drop) for _ in range(experiments)], 0
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", type=int, default=1000, metavar="N", help="per figure")
    parser.add_argument("--rows", type=int, action="append", help="100 and 20 by default")
    parser.add_argument("--model", choices=MODELS, action="append", help="all by default")
    parser.add_argument("--drop", type=float, action="append", help="0, 0.05 and 0.1 by default")
    given = parser.parse_args()
    drops = given.drop or (0, 0.05, 0.1)
    print(f"| rows | model | rule | {' | '.join(f'a drop of {drop:g}' for drop in drops)} |")
    print(f"|--:|---|---|{'---|' * len(drops)}")
    for rows in given.rows or (100, 20):
        for model in given.model or MODELS:
            by_drop = [
                [rates(model, rows, seed_sd, drop, given.experiments) for seed_sd in SEED_SDS]
                for drop in drops
            ]
            for index, rule in enumerate(RULES):
                cells = [", ".join(f"{100 * one[index]:.1f}" for one in some) for some in by_drop]
                print(f"| {rows} | {model} | {rule} | {' | '.join(cells)} |", flush=True)
    print(f"\nPer cent of {given.experiments:,} runs, for a seed SD of 0, 0.02 and 0.05.")


if __name__ == "__main__":
    main()
