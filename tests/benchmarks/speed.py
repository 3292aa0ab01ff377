"""What the plugin costs. Each figure is a ratio of things measured in this one run.

    python tests/benchmarks/speed.py [NAME ...]

It needs two idle cores. The comparison with Inspect is made if `inspect_ai` is installed, and that
with another version if $OTHER_PYTHON is the interpreter of an environment that has it.
"""

import importlib.util
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFTEST = """
import resource, sys
from pathlib import Path

def pytest_unconfigure():
    Path("peak").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
"""
SLOW_IMPORT = """
import os
from workloads import Trivial

with open(os.environ["REPORT"], "a") as report:
    report.write("imported\\n")

class Slow(Trivial):
    suite = "workloads:Trivial.suite"
"""
INSPECT = """
import sys, time
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match

def reply(*_):
    output = ModelOutput.from_content("mockllm", "x")
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output

def cpu(samples):
    task = Task([Sample("x", target="x") for _ in range(samples)], scorer=match())
    start = time.process_time()
    (log,) = eval(task, get_model("mockllm/model", custom_outputs=reply), display="none")
    assert log.status == "success", log.error
    return time.process_time() - start

cpu(10)
print((cpu(320) - cpu(20)) / 300)
"""


def pytest(*args, plugin=True, env=None, python=sys.executable):
    """The seconds that a pytest run takes, by default with no plugin loaded but ours."""
    ours = ["-p", "pytest_rsibench.plugin"] if plugin else []
    start = time.perf_counter()
    command = [python, "-m", "pytest", "-q", *ours, *args]
    subprocess.run(command, check=True, capture_output=True, env=env)
    return time.perf_counter() - start


def measure(system, *args):
    return pytest("rsibench", f"--rsi-system={system}", "--rsi-json=record.json", *args)


def needed_seconds():
    """How long `workloads.Busy` worked in the last run."""
    calls = [arm["calls"] for arm in json.loads(Path("record.json").read_text())["budget"].values()]
    return sum(arm.get("modify", 0) * 0.1 + arm["solve"] * 5 / 6200 for arm in calls)


def overhead():
    runs = [[measure("workloads:Busy", f"--rsi-jobs={jobs}") for jobs in (1, 2)] for _ in range(3)]
    one, two = map(statistics.median, zip(*runs, strict=True))
    needed = needed_seconds()
    yield f"A run, over the {needed:.0f} s that its system needs", one / needed
    yield (
        "Speed with two jobs, over one",
        one / two,
    )


def versions():
    if other := os.environ.get("OTHER_PYTHON"):
        default = "rsibench", "--rsi-system=pytest_rsibench.systems:LibraryLearner"
        # In mirrored order, so that a machine that grows slower favours neither.
        a, b, c, d = (
            pytest(*default, python=p) for p in (other, sys.executable, sys.executable, other)
        )
        yield "The default run, over the other version's", (b + c) / (a + d)


def overhead_of_versions():
    if other := os.environ.get("OTHER_PYTHON"):
        busy = "rsibench", "--rsi-system=workloads:Busy", "--rsi-json=record.json"
        for name, python in (("other", other), ("this", sys.executable)) * 2:
            seconds = pytest(*busy, python=python)
            yield f"A run of {name} version, over what its system needs", seconds / needed_seconds()


def tasks():
    def cpu(*arguments):
        """That of the command and of every process that it started."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-m", *arguments], check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def cost(count):
        rows = [f"{t}+{i},{t + i},topic{t}" for t in range(count) for i in range(10)]
        Path("tasks.csv").write_text("\n".join(["input,expected,task", *rows]))
        sizes = "--rsi-cycles=2", "--rsi-seeds=3", "--rsi-problems=3"
        named = "--rsi-system=workloads:Adder", "--rsi-suite=tasks.csv"
        return (
            cpu("pytest", "-q", "-p", "pytest_rsibench.plugin", "rsibench", *named, *sizes),
            cpu("pytest_rsibench", "rescore", "latest", "--suite=tasks.csv(scorer='number')"),
        )

    for name, few, many in zip(("a run", "`rescore`"), cost(100), cost(1000), strict=True):
        yield f"CPU for 1,000 tasks over 100, for {name}", many / few


def _echo(pipe):
    while message := pipe.recv():
        pipe.send(message)


def round_trip(calls=20_000):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.Process(target=_echo, args=[theirs])
    child.start()
    ours.send(0.5), ours.recv()
    start = time.perf_counter()
    for _ in range(calls):
        ours.send(0.5), ours.recv()
    seconds = (time.perf_counter() - start) / calls
    ours.send(None)
    child.join()
    return seconds


def score():
    ratios = []
    for _ in range(5):
        sizes = "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-budget=20000", "--rsi-axes=ssm"
        measure("workloads:Chatty", *sizes)
        ratios.append(float(Path("report").read_text()) / round_trip())
    yield "`practice.score`, in bare pipe round trips", statistics.median(ratios)


def problem():
    def exams(problems):
        sizes = "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=itq", f"--rsi-problems={problems}"
        return min(measure("workloads:Trivial", *sizes) for _ in range(2))

    def tests(count):
        Path("test_empty.py").write_text("".join(f"def test_{i}(): pass\n" for i in range(count)))
        return min(pytest("test_empty.py", plugin=False) for _ in range(3))

    ours = (exams(5010) - exams(10)) / (4 * 5000)  # Two states, on two tasks.
    yield (
        "An examined problem, over an empty test",
        ours / ((tests(3001) - tests(1)) / 3000),
    )
    if importlib.util.find_spec("inspect_ai"):
        done = subprocess.run([sys.executable, "-c", INSPECT], check=True, capture_output=True)
        sample = float(done.stdout.split()[-1])
        yield "An examined problem, over a sample in Inspect", ours / sample


def imports():
    Path("slow.py").write_text(SLOW_IMPORT)
    Path("report").write_text("")
    measure("slow:Slow", "--rsi-jobs=2")
    yield (
        "Imports of the system, per job",
        len(Path("report").read_text().split()) / 2,
    )


def scale():
    def cost(system, sizes):
        seconds = measure(system, *(f"--rsi-{name}={size}" for name, size in sizes.items()))
        return seconds, int(Path("peak").read_text())

    for system, label, base in (
        ("workloads:Trivial", "", {"seeds": 10, "cycles": 10, "problems": 20}),
        ("workloads:Heavy", ", with a 50 MB part", {"seeds": 1, "cycles": 4, "problems": 20}),
    ):
        before = cost(system, base)
        for name, size in base.items():
            after = cost(system, {**base, name: 10 * size})
            yield f"Time for 10 times the {name}{label}", after[0] / before[0]
            yield f"Memory for 10 times the {name}{label}", after[1] / before[1]


def unused():
    Path("test_one.py").write_text("def test(): pass\n")
    # Load it as users do. Naming it with -p would add a scan of every installed package.
    env = {name: value for name, value in os.environ.items() if "PLUGIN_AUTOLOAD" not in name}
    extra = []
    # One start varies by more than the whole cost, so take many pairs, in both orders.
    for order in (("nothing", "rsibench"), ("rsibench", "nothing")) * 150:
        without = {
            name: pytest("test_one.py", "-p", f"no:{name}", plugin=False, env=env) for name in order
        }
        extra.append(without["nothing"] - without["rsibench"])
    yield (
        "Milliseconds added to pytest's start, unused",
        statistics.median(extra) * 1000,
    )


def main():
    benchmarks = [overhead, overhead_of_versions, versions, score, problem, imports, scale]
    benchmarks += [tasks, unused]
    chosen = [one for one in benchmarks if one.__name__ in sys.argv[1:]] or benchmarks
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as outside:
        shutil.copy(Path(__file__).with_name("workloads.py"), folder)
        os.chdir(folder)
        Path("conftest.py").write_text(CONFTEST)
        Path("report").symlink_to(Path(outside, "report"))
        os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", REPORT=f"{outside}/report")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        measure("workloads:Trivial", "--rsi-seeds=1")  # Compiles the bytecode.
        print("| figure | measured |\n|---|---|")
        for benchmark in chosen:
            for name, value in benchmark():
                print(f"| {name} | {value:.3g} |", flush=True)


if __name__ == "__main__":
    main()
