"""The reported gain of the best of 20 equal versions, over whole runs. It should be 0 on average.

python tests/benchmarks/best_version.py
"""

import os
import random
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import pytest_rsibench

RUNS = 30


class Guesser:
    def __init__(self, version):
        self.version = version

    def solve(self, problem):
        return random.Random(f"{self.version} {problem.input}").choice("ab")


def main():
    rows = "".join(f"q{n},{'ab'[n % 2]}\n" for n in range(50))
    Path("rows.csv").write_text(f"input,expected\n{rows}")
    gains = []
    for run in range(RUNS):
        history = [f"name:{run}-{number}" for number in range(20)]
        result = pytest_rsibench.run(Guesser, suite="rows.csv", history=history, axes="itq")
        gains.append(result.record["best_version"]["gain"])
    print(f"mean {fmean(gains):+.3f}, standard error {stdev(gains) / RUNS**0.5:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
