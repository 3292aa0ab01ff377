"""Every shipped learner on its suite, as one Markdown table.

    python tests/benchmarks/systems.py [PYTEST ARGUMENT ...]

Each gets 10 seeds and all four claims. Arguments, such as --rsi-jobs=2, are passed on to pytest.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_rsibench import systems

AXES = ("smd", "itq", "odr", "mas", "ssm", "agg")
CLAIMS = ("improves", "learns", "compounds", "recursive")
LEARNERS = [name for name in systems.__all__ if name != "FixedRule"]  # That one is a control.


def measure(learner, arguments):
    """The record of one run, made in an empty project."""
    with tempfile.TemporaryDirectory() as project:
        path = Path(project, "record.json")
        command = [
            *(sys.executable, "-m", "pytest", f"--rsi-system=pytest_rsibench.systems:{learner}"),
            *("--rsi-seeds=10", "--rsi-claims=all", f"--rsi-json={path}", *arguments),
        ]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode or not path.exists():
            sys.exit(f"The run of {learner} gave no result:\n{done.stdout}{done.stderr}")
        return json.loads(path.read_text())


def number(value, otherwise="not measured"):
    return otherwise if value is None else f"{value:.2f}"


def row(learner, record):
    axes, claims, composite = record["axes"], record["claims"], record["composite"]
    gain = record["contrasts"].get("improves", {})
    partial = f" (partial: no {', '.join(composite['missing'])})" if composite["missing"] else ""
    return [
        f"`{learner}`",
        f"`{record['suite']}`",
        number(gain.get("control_score")),
        number(gain.get("system_score")),
        *(number(axes[a]["score"], axes[a]["status"]) if a in axes else "not run" for a in AXES),
        number(composite["score"]) + partial,
        *(claims[claim]["verdict"] if claim in claims else "not run" for claim in CLAIMS),
    ]


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")


def main(arguments):
    header = ["system", "suite", "start", "final", *AXES, "composite", *CLAIMS]
    print_table(header, [row(learner, measure(learner, arguments)) for learner in LEARNERS])


if __name__ == "__main__":
    main(sys.argv[1:])
