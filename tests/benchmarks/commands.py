"""What a solve by command adds to the program's own time, and how well such solves overlap.

python tests/benchmarks/commands.py
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest_rsibench


def seconds(solve, problems, **options):
    """The time of a run whose one exam has this many problems."""
    system = pytest_rsibench.command(solve, learn="true", state="memory")
    sizes = {"seeds": 1, "cycles": 1, "budget": 1, "problems": problems}
    start = time.monotonic()
    pytest_rsibench.run(system, suite="rows.csv", axes="none", **sizes, **options)
    return time.monotonic() - start


def main():
    Path("rows.csv").write_text("input,expected\n" + "".join(f"q{n},a\n" for n in range(1200)))
    Path("memory").mkdir()
    for number in range(100):
        Path(f"memory/{number}.txt").write_text("A note.")
    start = time.monotonic()
    for _ in range(100):
        subprocess.run(["cat"], input=b"", capture_output=True, check=True)
    own = (time.monotonic() - start) / 100
    each = (seconds("cat", 310) - seconds("cat", 10)) / 300
    few, many = (seconds("sleep 1", problems, concurrency=16) for problems in (16, 176))
    print(f"A solve adds {1000 * (each - own):.0f} ms.")
    print(f"160 more solves of 1 s, 16 at once, take {(many - few) / 10:.2f} times the ideal.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
