"""The best of 20 equal versions, over whole runs. Its interval should hold 0, and all should tie.

python tests/benchmarks/best_version.py
"""

import os
import random
import tempfile
from pathlib import Path
from statistics import fmean

import pytest_rsibench

RUNS = 30


class Guesser:
    deterministic = True

    def __init__(self, version):
        self.version = version

    def solve(self, problem):
        return random.Random(f"{self.version} {problem.input}").choice("ab")


def main():
    rows = "".join(f"q{n},{'ab'[n % 2]}\n" for n in range(50))
    Path("rows.csv").write_text(f"input,expected\n{rows}")
    found = []
    for run in range(RUNS):
        history = [f"name:{run}-{number}" for number in range(20)]
        result = pytest_rsibench.run(Guesser, suite="rows.csv", history=history, axes="itq")
        found.append(result.record["best_version"])
    intervals = [best["interval"] or (0, 0) for best in found]  # The first version has none.
    print(f"mean gain {fmean(best['gain'] for best in found):+.3f}")
    print(f"the interval holds 0 in {sum(low <= 0 <= high for low, high in intervals)} of {RUNS}")
    print(f"on average {fmean(len(best['ties']) for best in found):.1f} of the other 19 tie")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
