"""The disk and memory that a 3 GiB folder takes over 5 cycles, each of which changes a small file.

python tests/benchmarks/large_state.py [--cluster] [--mib=3072]

It needs Linux, and room in TMPDIR for two copies of the state, or four with --cluster.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

TESTS = Path(__file__).parents[1]
CYCLES = 5
MOST_STORED, MOST_MEMORY = 3.2 / 3, 300
"""The targets: a multiple of the state's size, and MiB."""


def watch(process):
    """Wait for it to end. Returns the peak resident MiB of each process below this one."""
    peaks = {}
    while process.poll() is None:
        for child in psutil.Process().children(recursive=True):
            with suppress(OSError, psutil.Error):
                # The kernel keeps the peak, so a short one between two looks is not missed.
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
                if peak:
                    peaks[child.pid] = role(child), int(peak[1]) / 1024
        time.sleep(0.2)
    return peaks.values()


def role(process):
    command = " ".join(process.cmdline())
    roles = {
        "dask_scheduler": "dask scheduler",
        "dask_worker": "dask worker",
        "--rsi-system": "pytest",
        "job.main": "job",
    }
    return next((roles[word] for word in roles if word in command), "fork server and system")


def start_cluster(folder, stack):
    sys.path.append(str(TESTS))
    from scripted.dask_cluster import Dask

    folder.mkdir()
    cluster = Dask(folder)
    stack.callback(cluster.end)
    cluster.add_workers("one")
    return cluster.address


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="use one dask worker, on loopback")
    parser.add_argument("--mib", type=int, default=3072, help="the size of the state")
    options = parser.parse_args()
    command = [sys.executable, "-m", "pytest", "-q", "--rsi-seeds=1", "--rsi-axes=none"]
    command += [f"--rsi-system=filers:Filer(mib={options.mib})", f"--rsi-cycles={CYCLES}"]
    with ExitStack() as stack:
        project = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for module in ("filers.py", "ladder.py"):
            shutil.copy(TESTS / "scripted" / module, project)
        if options.cluster:
            command.append(f"--rsi-cluster={start_cluster(project / 'dask', stack)}")
        start = time.monotonic()
        process = subprocess.Popen(command, cwd=project, stdout=sys.stderr)
        peaks = watch(process)
        seconds = time.monotonic() - start
        [run] = project.glob(".rsibench/runs/*/")
        score = json.loads((run / "record.json").read_text())["arms"]["system"]["score"]
        stored = sum(path.stat().st_size for path in run.rglob("*")) / 2**20
    assert (process.returncode, round(score, 9)) == (0, 0.7), "The exam saw another state."
    print(f"| the run's folder | {stored / 1024:.3f} GiB |\n| the whole run | {seconds:.0f} s |")
    # Sorted, so that each role is left with the largest of its peaks.
    largest = dict(sorted(peaks))
    for name, peak in largest.items():
        print(f"| peak memory: {name} | {peak:.0f} MiB |")
    if stored > MOST_STORED * options.mib or max(largest.values()) >= MOST_MEMORY:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
