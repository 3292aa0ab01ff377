"""How long 2,200 solves of 0.5 s take with 40 in flight, end to end, over the ideal 27.5 s.

    python tests/benchmarks/overlap.py

Inspect is timed too, if $INSPECT_PYTHON is the interpreter of an environment that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOLVES, IN_FLIGHT, SECONDS = 2200, 40, 0.5

SYSTEMS = f"""
import asyncio, time
from workloads import Echo, Trivial
from pytest_rsibench import Suite

class Plain(Trivial):
    suite = Suite("echo", [Echo("train")], [Echo("test")])

    def solve(self, problem):
        time.sleep({SECONDS})
        return super().solve(problem)

class Async(Trivial):
    suite = Plain.suite

    async def solve(self, problem):
        await asyncio.sleep({SECONDS})
        return super().solve(problem)
"""
INSPECT = f"""
import asyncio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def slow():
    async def solve(state, generate):
        await asyncio.sleep({SECONDS})
        state.output.completion = "x"
        return state
    return solve

task = Task([Sample("x", target="x") for _ in range({SOLVES})], solver=slow(), scorer=match())
(log,) = eval(task, "mockllm/model", display="none", max_samples={IN_FLIGHT})
assert log.status == "success", log.error
"""
SHAPES = {
    "110 exams of 20, 2 jobs of 20 calls": ("axes=itq", "jobs=2", "concurrency=20"),
    "10 exams of 220, 2 jobs of 20 calls": (
        *("axes=none", "seeds=5", "problems=220"),
        *("jobs=2", "concurrency=20"),
    ),
}


def over_ideal(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return (time.perf_counter() - start) / (SOLVES * SECONDS / IN_FLIGHT)


def ours(system, options):
    flags = (f"--rsi-{option}" for option in (f"system=slow:{system}", "json=out.json", *options))
    ratio = over_ideal([sys.executable, "-m", "pytest", "-p", "pytest_rsibench.plugin", *flags])
    budget = json.loads(Path("out.json").read_text())["budget"]
    assert sum(arm["calls"].get("solve", 0) for arm in budget.values()) == SOLVES
    return ratio


def main():
    workloads = Path(__file__).with_name("workloads.py").read_text()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("workloads.py").write_text(workloads)
        Path("slow.py").write_text(SYSTEMS)
        print("| run | plain `solve` | async `solve` |\n|---|--:|--:|")
        for shape, options in SHAPES.items():
            plain, asynchronous = (ours(system, options) for system in ("Plain", "Async"))
            print(f"| {shape} | {plain:.2f} | {asynchronous:.2f} |", flush=True)
        if python := os.environ.get("INSPECT_PYTHON"):
            print(f"| Inspect, 40 samples at once | | {over_ideal([python, '-c', INSPECT]):.2f} |")


if __name__ == "__main__":
    main()
