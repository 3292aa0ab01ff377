"""The time and memory of a verdict on two versions' results, through pytest.

    python tests/benchmarks/given_results.py [ITEMS ...]

100,000 items should take under 10 s and 500 MB, and at most 12 times as long as 10,000.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write_table(path, items):
    chance = random.Random(0)
    with path.open("w") as file:
        file.write("version,item,score,input,answer\n")
        for version, share in (("before", 0.60), ("after", 0.62)):
            for item in range(items):
                score = int(chance.random() < share)
                file.write(f"{version},q{item},{score},What is {item} and 1?,{item + score}\n")


def measure(items):
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "runs.csv"), items)
        options = ["--rsi-results=runs.csv", "--rsi-require=no-worse", "--rsi-max-drop=0.02"]
        started = time.perf_counter()
        command = [sys.executable, "-m", "pytest", "rsibench", *options]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    print(
        f"{items:>9,} items: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB, exit status {os.waitstatus_to_exitcode(status)}"
    )


if __name__ == "__main__":
    for size in sys.argv[1:] or (10_000, 100_000):
        measure(int(size))
