"""How often real learners earn each claim, and how often impostors earn the one that they fake.

    python tests/benchmarks/claims.py [SYSTEM ...]

Each system is run once through the product, on many seeds. Seeds are independent, since each has
its own problems, so an experiment is ten of them drawn at random, judged by the product's own code.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

import pytest_rsibench
from pytest_rsibench.record import files
from pytest_rsibench.record.assessment import assess

ZOO = Path(__file__).parents[1] / "scripted" / "zoo.py"
FEEDBACK = ("expected", "score", "oracle")
EXPERIMENTS = 1000

# Where the true difference is 0 and the noise is not, the rate lies near the limit: more seeds.
IMPOSTORS = [
    ("Shrink", "learns", 60),
    ("Voter", "learns", 60),
    ("Jitter(feedback='expected')", "learns", 2000),
    *((f"Jitter(feedback={how!r})", "learns", 400) for how in ("score", "oracle")),
    ("BestOfN", "compounds", 400),
    ("Damaged", "learns", 60),
    ("Spender", "learns,compounds", 60),
    ("Archivist", "recursive", 60),
    ("Warmup", "recursive", 60),
    ("RandomWarmup(feedback='oracle')", "recursive", 400),
    *((f"Replay(feedback={how!r})", "recursive", 60) for how in FEEDBACK),
]
REAL = [(f"Tuner(feedback={how!r})", "all", 60) for how in FEEDBACK]


def supported(system, claims, seeds):
    """For each claim, the share of ten-seed experiments that support it."""
    result = pytest_rsibench.run(
        f"{ZOO}:{system}", claims=claims.split(","), seeds=seeds, axes="ssm", checkpoints=1
    )
    record, generator = files.load(result.folder), random.Random(system)
    found = dict.fromkeys(record.claims, 0)
    for _ in range(EXPERIMENTS):
        chosen = generator.sample(record.seeds, 10)
        some = [m for m in record.measurements if m.seed in chosen and m.axis != "ssm"]
        for name, claim in assess(replace(record, seeds=chosen, measurements=some)).claims.items():
            found[name] += (claim.verdict == "supported") / EXPERIMENTS
    return found


def main():
    print("| system | seeds run | supported |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for system, claims, seeds in (*REAL, *IMPOSTORS):
            if sys.argv[1:] and system.partition("(")[0] not in sys.argv[1:]:
                continue
            rates = ", ".join(
                f"`{name}` {rate:.1%}" for name, rate in supported(system, claims, seeds).items()
            )
            print(f"| `{system}` | {seeds} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
