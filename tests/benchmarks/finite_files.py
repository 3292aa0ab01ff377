"""How often the statistics are right when every seed is examined on the same file.

    python tests/benchmarks/finite_files.py [--experiments N] [--real N] [--widening]

Each simulated experiment has a new file, and only its right and wrong answers are made up. With
--real, whole runs of two text classifiers are made on files whose labels are coin flips.
"""

import argparse
import os
import random
import tempfile
import zlib
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import pytest_rsibench
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.intervals import Rules

SEEDS = (3, 5, 10)
GAIN = 0.15
FILES = {
    "20 rows": ([20], 20),
    "50 rows": ([50], 50),
    "200 rows": ([200], 200),
    "20 of 200 rows": ([200], 20),
    "6 tasks of 2 to 60 rows": ([2, 3, 5, 10, 20, 60], 60),
    "15 tasks of 2 rows": ([2] * 15, 20),
    "15 tasks of 2 to 6 rows": ([2, 3, 4, 5, 6] * 3, 20),
}
"""Each task's held-out rows, and the most that an exam draws from one."""
SYSTEMS = ("deterministic", "sampling")


def answers(generator, system, rows, seeds, gain):
    """Right or wrong before and after training, as two arrays of shape (seeds, rows)."""
    if system == "deterministic":
        right = generator.random((2, 1, rows)) < np.array([0.5, 0.5 + gain])[:, None, None]
        return np.broadcast_to(right, (2, seeds, rows)).astype(float)
    chance = 0.5 + generator.uniform(-0.25, 0.25, (2, 1, rows)) + np.zeros((2, seeds, rows))
    chance[1] += gain + generator.uniform(-0.1, 0.1, (seeds, 1))
    return (generator.random(chance.shape) < chance).astype(float)


def experiment(generator, system, file, seeds, gain):
    """The cells of a contrast, and those of an axis: the gain as a share of the headroom."""
    (sizes, most), contrast, axis = FILES[file], [], []
    for task, rows in enumerate(sizes):
        before, after = answers(generator, system, rows, seeds, gain).tolist()
        for seed in range(seeds):
            examined = generator.permutation(rows)[:most].tolist()
            for row in examined:
                place, weight = (seed, str(task), str(row), 1), 1 / len(examined)
                value = (after[seed][row] - before[seed][row]) * weight
                contrast.append(Cell(*place, value, weight))
                axis.append(Cell(*place, value, (1 - before[seed][row]) * weight))
    return contrast, axis


def rates(system, file, seeds, experiments):
    """False `supported`, the coverage of a contrast and of an axis, and the power."""
    generator = np.random.default_rng([zlib.crc32(f"{system} {file}".encode()), seeds])
    hits = np.zeros(4)
    for _ in range(experiments):
        null = estimate(experiment(generator, system, file, seeds, 0)[0], Rules()).interval()
        contrast, axis = (
            estimate(c, Rules()).interval()
            for c in experiment(generator, system, file, seeds, GAIN)
        )
        covered = contrast[0] <= GAIN <= contrast[1], axis[0] <= GAIN / 0.5 <= axis[1]
        hits += null[0] > 0, *covered, contrast[0] > 0
    return hits / experiments


def power_lost_to_widening(system, file, seeds, experiments):
    """The same experiments, judged as scores of any size and as right-or-wrong ones."""
    generator, lost = np.random.default_rng(seeds), 0
    for _ in range(experiments):
        cells = experiment(generator, system, file, seeds, GAIN)[0]
        widened = [cell._replace(is_binary=True) for cell in cells]
        lost += (
            estimate(widened, Rules()).interval()[0] <= 0 < estimate(cells, Rules()).interval()[0]
        )
    return lost / experiments


class Perceptron:
    """Its weights depend on the order of its problems, and so on the seed."""

    def __init__(self):
        self.state = {"weights": Counter()}

    def modify(self, practice):
        for problem in practice.problems:
            if (label := practice.expected(problem)) != self.solve(problem):
                step = 1 if label == "heads" else -1
                self.state["weights"].update(dict.fromkeys(problem.input.split(), step))

    def solve(self, problem):
        return (
            "heads" if sum(self.state["weights"][w] for w in problem.input.split()) > 0 else "tails"
        )

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state


class NearestNeighbour(Perceptron):
    """It ends the same at every seed."""

    def __init__(self):
        self.state = {"examples": {}}

    def modify(self, practice):
        self.state["examples"] |= {p.input: practice.expected(p) for p in practice.problems}

    def solve(self, problem):
        words, examples = set(problem.input.split()), self.state["examples"]
        nearest = max(sorted(examples), key=lambda text: len(words & set(text.split())), default="")
        return examples.get(nearest, "tails")


def write_coin_flips(path, number):
    """100 rows of six random words, of which 30 are held out."""
    generator = random.Random(number)
    texts = (" ".join(f"w{word}" for word in generator.sample(range(60), 6)) for _ in range(100))
    rows = (f"{text},{generator.choice(['heads', 'tails'])}" for text in texts)
    path.write_text("\n".join(["input,expected", *rows]))


def real_runs(count):
    verdicts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for number in range(count):
            write_coin_flips(Path("flips.csv"), number)
            system = (Perceptron, NearestNeighbour)[number % 2]
            sizes = {"cycles": 4, "problems": 30, "checkpoints": 1}
            result = pytest_rsibench.run(system, suite="flips.csv", axes=["itq"], **sizes)
            verdicts[result.record["claims"]["improves"]["verdict"]] += 1
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", type=int, default=2000, metavar="N", help="per cell")
    parser.add_argument("--real", type=int, metavar="N", help="make N whole runs instead")
    parser.add_argument("--widening", action="store_true", help="give the most power that it costs")
    options = parser.parse_args()
    if options.widening:
        settings = product(SYSTEMS, FILES, SEEDS)
        losses = ((power_lost_to_widening(*one, options.experiments), one) for one in settings)
        return print(max(losses))
    if options.real:
        return print(dict(real_runs(options.real)))
    print("| system | held out | false `supported` | contrast covered | axis covered | power |")
    print("|---|---|--:|--:|--:|--:|")
    for system, file in product(SYSTEMS, FILES):
        columns = zip(
            *(rates(system, file, seeds, options.experiments) for seeds in SEEDS), strict=True
        )
        cells = (" / ".join(f"{100 * rate:.1f}" for rate in column) for column in columns)
        print(f"| {' | '.join([system, file, *cells])} |", flush=True)
    seeds = " / ".join(map(str, SEEDS))
    return print(f"\nPer cent at {seeds} seeds, of {options.experiments:,} experiments each.")


if __name__ == "__main__":
    main()
