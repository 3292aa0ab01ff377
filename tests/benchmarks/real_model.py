"""What the plugin adds to a run of a real model: loads, an exam's time, and the whole run's.

python tests/benchmarks/real_model.py

The plugin and a plain script run side by side, each on one thread. Both train 10 seeds and their
placebos for one cycle, and examine each state on the held-out rows of one file.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

EXAMPLE = Path(__file__).parents[2] / "examples/self_training/sums.py"
SEEDS, BUDGET, ROWS = 10, 64, 32
TARGETS = {"loads": 4, "exam": 1.15, "run": 1.25, "untrained solves": ROWS}

COUNTED = """
import os
import sums
from pytest_rsibench.adapters import _causal_model

def trainer():
    if not _causal_model.load.cache_info().currsize:
        with open(os.environ["LOADS"], "a") as file:
            file.write("load\\n")
    return sums.trainer()
"""


def make_rows():
    pairs = random.Random(0).sample([(a, b) for a in range(40) for b in range(40)], 2 * ROWS)
    splits = ["train", "test"] * ROWS
    return [
        {"input": f"Work out: {a} + {b} =", "expected": str(a + b), "split": split}
        for (a, b), split in zip(pairs, splits, strict=True)
    ]


def plain_script():
    """The same training and exams, in this process. Prints the time of a bare `generate`."""
    sys.path.insert(0, "")
    import sums

    rows = [SimpleNamespace(**row, seed=0) for row in make_rows()]
    train, test = rows[::2], rows[1::2]
    system = sums.trainer()
    first = system.get_state()
    system.solve_batch(test)
    bare = []
    for seed in range(SEEDS):
        scores = []

        def real(problem, answer, scores=scores):
            scores.append(float(answer == problem.expected))
            return scores[-1]

        for score in (real, lambda problem, answer, scores=scores: random.choice(scores)):
            random.seed(seed)
            system.set_state(first)
            problems = random.sample(train, len(train))
            system.modify(SimpleNamespace(problems=problems, remaining=BUDGET, score=score))
            bare.append(bare_exam(system, [sums.prompt(row.input) for row in test]))
    print(statistics.median(bare))


def bare_exam(system, prompts):
    network, tokenizer = system._network_with_adapter(), system._base.tokenizer
    began = time.monotonic()
    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    tokenizer.batch_decode(network.generate(**batch, max_new_tokens=4, do_sample=False))
    return time.monotonic() - began


def timed(command, project, loads):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "LOADS": str(loads)}
    began = time.monotonic()
    done = subprocess.run(command, cwd=project, env=environment, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return time.monotonic() - began, done.stdout


def main():
    plugin = [sys.executable, "-m", "pytest", "--rsi-system=counted:trainer", "--rsi-axes=none"]
    plugin += ["--rsi-suite=rows.json", "--rsi-claims=learns", f"--rsi-seeds={SEEDS}"]
    plugin += ["--rsi-cycles=1", f"--rsi-budget={BUDGET}", f"--rsi-problems={ROWS}"]
    plain = [sys.executable, Path(__file__).resolve(), "plain"]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        project, loads = Path(folder, "project"), Path(folder, "loads")
        project.mkdir()
        shutil.copy(EXAMPLE, project)
        (project / "counted.py").write_text(COUNTED)
        (project / "rows.json").write_text(json.dumps(make_rows()))
        ours, theirs = threads.map(lambda command: timed(command, project, loads), [plugin, plain])
        [run] = project.glob(".rsibench/runs/*/")
        record = json.loads((run / "record.json").read_text())
        events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
        measured = {
            "loads": len(loads.read_text().splitlines()),
            "exam": statistics.median(exam_times(events)) / float(theirs[1].split()[-1]),
            "run": ours[0] / theirs[0],
            "untrained solves": record["budget"]["frozen"]["calls"]["solve"],
        }
    print(f"The plugin took {ours[0]:.0f} s, and the plain script {theirs[0]:.0f} s.")
    for name, figure in measured.items():
        print(f"| {name} | {figure:.3g} | at most {TARGETS[name]} |")
    if any(measured[name] > TARGETS[name] for name in TARGETS):
        sys.exit("A target was missed.")


def exam_times(events):
    """The seconds of each exam that called the model. An exam logs its time in several events."""
    seconds = 0.0
    for event in events:
        if event["event"] in ("solves", "exam"):
            seconds += event["seconds"]
        if event["event"] == "exam":
            if seconds > 1:
                yield seconds
            seconds = 0.0


if __name__ == "__main__":
    plain_script() if sys.argv[1:] == ["plain"] else main()
