"""How often trouble in the apparatus gives a false verdict, and what honest runs pay to prevent it.

    python tests/benchmarks/troubles.py troubled [--runs N]
    python tests/benchmarks/troubles.py honest [--runs N] [--other PYTHON]
    python tests/benchmarks/troubles.py timed [--runs N] [--other PYTHON] [--rows N]

Every run is a real run of pytest with the plugin, and only the systems' answers are made up.
`--other` is the interpreter of an environment that has another release, which gets the same runs.
Each release's runs share one worker process, so that pytest is imported once. docs/evidence.md has
the method and the figures.
"""

import argparse
import gc
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean, median

import pytest

ADDERS = '''
"""Systems that add numbers, and their judge. $TROUBLES is a folder that says how they behave."""

import functools, json, math, os, random, signal, time
from pathlib import Path
from statistics import NormalDist

FOLDER = Path(os.environ["TROUBLES"])
RUN = json.loads((FOLDER / "run.json").read_text())


def log(name, line):
    with (FOLDER / name).open("a") as file:
        file.write(f"{line}\\n")


def draw(*what):
    return random.Random(f"{RUN['luck']} {what}")


def has_begun(trouble, call):
    return RUN["trouble"] == trouble and call >= RUN["start"]


def sums():
    from pytest_rsibench.suites.data import from_rows

    rows = [
        {"input": f"add {n} and {7 * n}", "expected": str(8 * n), "split": "test"}
        for n in range(1, RUN["rows"] + 21)
    ]
    for row in rows[:20]:
        row["split"] = "train"
    return from_rows(rows, scorer=judge)


def judge(answer, expected):
    """It also makes the edit and the kill, since it sees the time and has no guard around it."""
    call = (FOLDER / "solves").read_text().count("\\n")
    is_due = has_begun("edit", call) or has_begun("kill", call)
    if is_due and not (FOLDER / "done").exists():
        (FOLDER / "done").touch()
        if RUN["trouble"] == "kill":
            os.kill(int((FOLDER / "pytest-id").read_text()), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        elif "trained" in RUN["system"]:
            Path(__file__).write_text(Path(__file__).read_text() + "RUN['last'] = 0.9\\n")
        else:
            Path(__file__).with_name("last.txt").write_text("last 0.9")
    if has_begun("judge", call):
        drift = 0.3 * min((call - RUN["start"]) / RUN["length"], 1)
        if draw("judge", call, expected).random() < drift:
            return draw("lenient").random() < 0.5
    return answer == expected


def answer(problem, state, skill):
    """Right with the chance `skill` over all rows. Each time that a state is asked, it tosses anew.

    The toss depends on how often it was asked and not on when, so every release sees the same.
    """
    asked, earlier = f"<{state}: {problem.input}>", (FOLDER / "solves").read_text()
    log("solves", asked)
    call = earlier.count("\\n") + 1
    is_down = has_begun("outage", call) and call < RUN["start"] + RUN["length"]
    if is_down and draw("raises").random() < 0.5:
        raise RuntimeError("The reply had no text.")
    if is_down or has_begun("quota", call):
        return "Sorry, something went wrong."
    if has_begun("crashes", call) and draw("crash", call).random() < 0.2:
        raise RuntimeError("The agent ran out of steps.")
    spread = 15 if "steady" in RUN["system"] else 1.6
    difficulty = random.Random(f"{RUN['file']} {problem.input}").gauss()
    noise = draw(asked, earlier.count(asked)).gauss()
    if spread * difficulty + noise > NormalDist().inv_cdf(skill) * math.hypot(1, spread):
        return "0"
    _, one, _, other = problem.input.split()
    return str(int(one) + int(other))


@functools.cache
def load():
    log("events", "load")


class Version:
    def __init__(self, version):
        log("events", "factory")
        load()
        self.version = version

    def solve(self, problem):
        time.sleep(RUN["seconds"])
        return self.answer(problem)

    def answer(self, problem):
        name, skill = self.version.read_text().split()
        return answer(problem, name, float(skill))


class Trained:
    """Every seed starts from the same state, and ends in one of its own."""

    def __init__(self, seed):
        log("events", "factory")
        load()
        self.seed, self.state = seed, "untrained"

    def modify(self, practice):
        self.state = f"trained at {self.seed}"

    def solve(self, problem):
        time.sleep(RUN["seconds"])
        skill = RUN["first"] if self.state == "untrained" else RUN["last"]
        return answer(problem, self.state, skill)

    def get_state(self):
        return {"weights": self.state}

    def set_state(self, state):
        log("events", "set_state")
        self.state = state["weights"]


class Loaded(Version):
    keep_loaded = True


class Batched(Version):
    batch_size = 32

    def solve_batch(self, problems):
        time.sleep(RUN["seconds"])
        return [self.answer(problem) for problem in problems]


class Deterministic(Trained):
    deterministic = True


class LoadedTrained(Trained):
    keep_loaded = True
'''

SYSTEMS = {
    "sampling": "Version",
    "steady": "Version",
    "keep_loaded": "Loaded",
    "batched": "Batched",
    "trained, sampling": "Trained",
    "trained, steady, deterministic": "Deterministic",
    "trained, keep_loaded": "LoadedTrained",
}
"""Two answers to one row differ about 18% of the time, or 2% if the system is steady."""
TROUBLES = ("quota", "outage", "judge", "crashes", "edit", "kill")
HIGH, LOW, MAX_DROP = 0.7, 0.6, 0.1
"""The drop allowed is the true drop, which is the hardest case for `no-worse`."""
SEEDS, RUNS_ON_A_FILE, IN_FLIGHT = 5, 5, 40


@dataclass(frozen=True)
class Run:
    system: str
    first: float
    last: float
    file: str
    """The seed of the rows' difficulty."""
    luck: str
    """The seed of everything else."""
    rows: int = 100
    trouble: str | None = None
    start: int = 0
    """The solve at which the trouble begins."""
    length: int = 0
    """For how many solves an outage lasts, or a judge's drift grows."""
    has_baseline: bool = False
    """Whether the run before it is its baseline."""
    seconds: float = 0
    """How long a call takes. If it takes any time, the calls overlap."""


@dataclass(frozen=True)
class Outcome:
    run: Run
    verdict: str
    gates: dict[str, bool]
    voided_by: list[str]
    lower_end: float | None
    asked_again: int
    higher_again: int
    calls: dict[str, int]
    seconds: float


def options(run):
    given = [f"system=adders:{SYSTEMS[run.system]}", "suite=adders:sums", "axes=none"]
    given += ["json=../record.json", "require=no-worse", f"max-drop={MAX_DROP}"]
    if run.has_baseline:
        # A default baseline has no --rsi-max-drop, and `no-worse` needs one.
        given[-2:] = ["baseline=../baseline.json"]
    if "trained" in run.system:
        given += [f"seeds={SEEDS}", "cycles=1", f"problems={run.rows // SEEDS}"]
    else:
        given += ["history=first.txt", "history=last.txt"]
    if run.seconds:
        given.append(f"concurrency={IN_FLIGHT}")
    # The order of the exam goes by the seed, and one order must not serve every run.
    given.append(f"first-seed={random.Random(run.file).randrange(10**6)}")
    plugins = ["-p", "pytest_rsibench.plugin", "-p", "no:cacheprovider"]
    return [*plugins, "--assert=plain", *(f"--rsi-{option}" for option in given)]


def run_until_killed(arguments, folder):
    child = os.fork()
    if child == 0:
        (folder / "pytest-id").write_text(str(os.getpid()))
        os._exit(pytest.main(arguments))
    _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) != -signal.SIGKILL:
        raise RuntimeError("The run ended before it was killed.")


def carry_out(run, folder):
    """Run pytest in a new project, and read what came of it."""
    project, record_path = folder / "project", folder / "record.json"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "adders.py").write_text(ADDERS)
    (project / "first.txt").write_text(f"first {run.first}")
    (project / "last.txt").write_text(f"last {run.last}")
    (folder / "run.json").write_text(json.dumps(asdict(run)))
    (folder / "solves").write_text("")
    (folder / "events").write_text("")
    (folder / "done").unlink(missing_ok=True)
    if record_path.exists():
        record_path.replace(folder / "baseline.json")
    arguments, began = options(run), time.perf_counter()
    with chdir(project):
        if run.trouble == "kill":
            run_until_killed(arguments, folder)
            arguments.append("--rsi-resume")
        code = pytest.main(arguments)
    seconds = time.perf_counter() - began
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"pytest exited {code} in {run}.")
    record = json.loads(record_path.read_text())
    calls = Counter((folder / "events").read_text().split())
    calls["solve"] = (folder / "solves").read_text().count("\n")
    if calls["solve"] < run.start:
        raise RuntimeError(f"The trouble never began in {run}.")
    interval = record["contrasts"].get("improves", {}).get("interval")
    return Outcome(
        run,
        verdict=record["claims"]["improves"]["verdict"],
        gates={gate["name"]: gate["passed"] for gate in record["gates"]},
        voided_by=[audit["kind"] for audit in record["audits"] if audit.get("voids")],
        lower_end=interval[0] if interval else None,
        asked_again=record["signs"].get("asked_again", 0),
        higher_again=record["signs"].get("higher_again", 0),
        calls=dict(calls),
        seconds=seconds,
    )


def work(folder):
    """In the worker: carry out the runs that stdin lists."""
    runs = [Run(**fields) for fields in json.load(sys.stdin)]
    outcome = None
    for number, run in enumerate(runs):
        if outcome and is_void(outcome):
            run = replace(run, has_baseline=False)  # A void run is refused as a baseline.
        outcome = carry_out(run, folder)
        with (folder / "outcomes.jsonl").open("a") as file:
            print(json.dumps(asdict(outcome)), file=file)
        if number % 20 == 0:
            gc.freeze()  # pytest collects garbage as it ends, which is slow with so much imported.


def outcomes(runs, python=sys.executable):
    """What comes of these runs under the release that this interpreter has."""
    with tempfile.TemporaryDirectory(prefix="troubles-") as folder:
        environment = os.environ | {"TROUBLES": folder, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        environment |= {"PYTEST_ADDOPTS": "", "OMP_NUM_THREADS": "1"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        worker = subprocess.run(
            [python, Path(__file__).resolve(), "work"],
            input=json.dumps([asdict(run) for run in runs]),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=folder,
            env=environment,
        )
        if worker.returncode:
            raise RuntimeError(f"The worker failed:\n{worker.stdout[-4000:]}")
        lines = Path(folder, "outcomes.jsonl").read_text().splitlines()
    return [Outcome(**one | {"run": Run(**one["run"])}) for one in map(json.loads, lines)]


def troubled_runs(count):
    """Each system meets each trouble in turn, with equal versions and with a worse last one."""
    kinds = itertools.cycle(itertools.product((HIGH, LOW), TROUBLES))
    # The numbers of kinds and of systems have no common factor, so every combination comes up.
    systems = itertools.cycle(SYSTEMS)
    runs = []
    for number, (last, trouble), system in zip(range(count), kinds, systems, strict=False):
        name = f"troubled {number}"
        run, draw = Run(system, HIGH, last, file=name, luck=name), random.Random(f"time {name}")
        # Seeds that share an exam make fewer solves, and the trouble must begin before the last.
        solves = run.rows * 3 // 2 if "deterministic" in system else 2 * run.rows
        start, length = draw.randint(1, solves), draw.randint(solves // 20, solves * 2 // 5)
        runs.append(replace(run, trouble=trouble, start=start, length=length))
    return runs


def honest_runs(system, count):
    """A few runs on each file, each the baseline of the next. On every other file, it gains."""
    runs = []
    for number in range(count):
        file, repeat = divmod(number, RUNS_ON_A_FILE)
        first = HIGH if file % 2 else LOW
        run = Run(system, first, HIGH, file=f"calm {file}", luck=f"calm {number}")
        runs.append(replace(run, has_baseline=repeat > 0))
    return runs


def is_supported(outcome):
    return outcome.verdict == "supported"


def is_void(outcome):
    return bool(outcome.voided_by)


def passes(outcome):
    return outcome.gates["no-worse"]


def fails_baseline(outcome):
    return not outcome.gates["baseline:score"]


def share(found, test):
    count = sum(map(test, found))
    return f"{count}/{len(found)} ({count / len(found):.1%})" if found else "-"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*names):
    print_row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def report_troubled(count):
    found = outcomes(troubled_runs(count))
    groups = {name: [one for one in found if one.run.trouble == name] for name in TROUBLES}
    groups |= {name: [one for one in found if one.run.system == name] for name in SYSTEMS}
    print_head(
        *("runs", "equal: `supported`", "worse: `supported`", "worse: passes `no-worse`"),
        *("and rules out a drop of 0.05", "void"),
    )
    for name, some in (groups | {"all": found}).items():
        equal = [one for one in some if one.run.last == HIGH]
        worse = [one for one in some if one.run.last == LOW]
        print_row(
            *(name, share(equal, is_supported), share(worse, is_supported), share(worse, passes)),
            share(worse, lambda one: passes(one) and one.lower_end > -0.05),
            share(some, is_void),
        )
    return found


def report_honest(systems, count, other):
    print_head(
        *("system", "void", "fails its baseline", "power", "most solves"),
        *("factory", "`set_state`", "loads"),
    )
    everything = []
    for system in systems:
        found = outcomes(honest_runs(system, count))
        releases = [[one for one in found if one.run.first == LOW]]
        if other:
            # An older release may refuse a baseline for one history.
            runs = [replace(one.run, has_baseline=False) for one in releases[0]]
            releases.append(outcomes(runs, other))
        cells = [[share(gains, is_supported), *call_counts(gains)] for gains in releases]
        print_row(
            *(system, share(found, is_void)),
            share([one for one in found if one.run.has_baseline], fails_baseline),
            *map(", other ".join, zip(*cells, strict=True)),
        )
        everything += found
    return everything


def call_counts(found):
    counts = [str(max(one.calls["solve"] for one in found))]
    for name in ("factory", "set_state", "load"):
        counts.append(f"{fmean(one.calls.get(name, 0) for one in found):.0f}")
    return counts


def report_timed(systems, count, other, rows):
    """The releases take turns, and each worker's first run, which imports pytest, is not timed."""
    pythons = [sys.executable, *([other] if other else [])]
    print_head("system", *("seconds", "other release")[: len(pythons)])
    runs = [Run(system, LOW, HIGH, "timed", "timed", rows, seconds=0.2) for system in systems]
    warm_up = Run("sampling", LOW, HIGH, "timed", "timed", rows=20)
    seconds = {(python, system): [] for python in pythons for system in systems}
    everything = []
    for _, python in itertools.product(range(count), pythons):
        for one in outcomes([warm_up, *runs], python)[1:]:
            seconds[python, one.run.system].append(one.seconds)
            everything.append(one)
    for system in systems:
        print_row(system, *(f"{median(seconds[python, system]):.2f}" for python in pythons))
    return everything


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("troubled", "honest", "timed", "work"))
    parser.add_argument("--runs", type=int, help="1,008 in all; or 100, or 3, for each system")
    parser.add_argument("--other", metavar="PYTHON", help="another release's interpreter")
    parser.add_argument("--system", choices=SYSTEMS, action="append", help="for honest and timed")
    parser.add_argument("--rows", type=int, default=400, help="for timed")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every outcome as JSON")
    given = parser.parse_args()
    systems = given.system or list(SYSTEMS)
    if given.part == "work":
        work(Path(os.environ["TROUBLES"]))
        return
    if given.part == "troubled":
        found = report_troubled(given.runs or 1008)
    elif given.part == "honest":
        found = report_honest(systems, given.runs or 100, given.other)
    else:
        found = report_timed(systems, given.runs or 3, given.other, given.rows)
    if given.save:
        given.save.write_text(json.dumps([asdict(one) for one in found]))


if __name__ == "__main__":
    main()
