"""`--rsi-plan` against real runs, whose system and scorer note each call in a file."""

import re

import pytest

COUNTED = """
import os
from pathlib import Path

from pytest_rsibench import spend
from pytest_rsibench.suites.data import from_rows

def note(call):
    with open(os.environ["CALLS"], "a") as file:
        print(call, file=file)

def scorer(answer, expected):
    note("scorer")
    return float(answer == expected)

def number(text):
    return int(text.split()[-1])

ROWS = [{"input": f"Double {n}", "expected": str(2 * n)} for n in range(100, 300)]
suite = from_rows(ROWS, name="doubles-v1", scorer=scorer)

class Learner:
    '''It practises once on each problem. A cycle, a practice and an answer cost a dollar each.'''

    def __init__(self):
        self.known, self.scores = 1, 0

    def modify(self, practice):
        spend(usd=1)
        for problem in practice.problems[: practice.remaining]:
            spend(usd=1)
            practice.score(problem, "0")
            self.scores += 1

    def solve(self, problem):
        note("solve")
        spend(usd=1)
        return str(2 * number(problem.input)) if number(problem.input) % 4 < self.known else "0"

    def get_state(self):
        return {"known": self.known, "scores": self.scores}

    def set_state(self, state):
        self.known, self.scores = state["known"], state["scores"]

LABELS = ["red", "green", "blue", "white"]
labels = from_rows(
    [{"input": f"Label {n}", "expected": LABELS[n % 4]} for n in range(100, 300)],
    name="labels-v1",
    scorer=scorer,
)

class Labeller:
    def __init__(self):
        self.state = {"labels": {}, "cycles": 0}

    def modify(self, practice):
        self.state["cycles"] += 1
        for problem in practice.problems[: practice.remaining // 2]:
            label = practice.expected(problem)
            practice.score(problem, label)
            self.state["labels"][number(problem.input) % 4] = label

    def solve(self, problem):
        note("solve")
        return self.state["labels"].get(number(problem.input) % 4, "none")

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state

class Version:
    def __init__(self, version):
        self.known = int(Path(version).read_text())

    solve = Learner.solve

class SteadyVersion(Version):
    deterministic = True

def model(prompt):
    if "## Feedback" in prompt:
        return f"```\\nTry {len(prompt)}.\\n```"
    note("solve")
    # Every new prompt is better than the first, so that training changes the state.
    return str(2 * number(prompt)) if "Try" in prompt and number(prompt) % 2 else "0"

def gepa():
    from pytest_rsibench.adapters.gepa import Gepa

    return Gepa(model, "Answer.")
"""
COMMAND = 'command(solve="sh {project}/solve.sh", learn="sh {project}/learn.sh {state}")'
TRAINED = ("--rsi-cycles=2", "--rsi-budget=30", "--rsi-problems=20", "--rsi-axes=none")
HISTORY = ("--rsi-history=v*.txt", "--rsi-seeds=2", "--rsi-problems=30")
KINDS = {
    "class": ("--rsi-system=counted:Learner", *TRAINED, "--rsi-budget=20", "--rsi-axes=itq"),
    "command": (f"--rsi-system={COMMAND}", *TRAINED),
    "adapter": ("--rsi-system=counted:gepa", *TRAINED),
    "history": ("--rsi-system=counted:Version", *HISTORY),
    "deterministic history": ("--rsi-system=counted:SteadyVersion", *HISTORY),
}


@pytest.fixture
def calls(project, tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("calls") / "calls"
    path.touch()
    monkeypatch.setenv("CALLS", str(path))
    project.makepyfile(counted=COUNTED)
    project.makefile(".sh", solve='echo solve >> "$CALLS"; echo 0', learn='cat >> "$1/notes"')
    # Two of the versions are equal, and the last breaks some problems.
    project.makefile(".txt", v1="1", v2="3", v3="3", v4="2")
    return path


@pytest.fixture
def measure(run, calls):
    usual = ("--rsi-only", "--rsi-suite=counted:suite", "--rsi-seeds=1")
    return lambda *args: run(*usual, f"--rsi-allow-write={calls.parent}", *args)


def rows_of(plan):
    """The calls of `solve` and of the scorer, in each row of the plan's tables."""
    rows = {}
    for line in plan.result.outlines:
        row = re.fullmatch(r"(\S.*?)(?: +\d+){4} +(\d+) +(\d+)", line.replace(",", ""))
        if row:
            rows[row[1]] = {"solve": int(row[2]), "scorer": int(row[3])}
    return rows


def listed_apart(rows, call):
    """No audit finds anything in these runs, so the allowance for that must not be needed."""
    names = list(rows)
    apart = names[names.index("total") + 1 :]
    return sum(rows[name][call] for name in apart if name != "confirming an audit")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_plan_is_at_most_a_little_above_the_calls_that_are_made(measure, calls, kind):
    if kind == "adapter":
        pytest.importorskip("gepa")
    rows = rows_of(measure(*KINDS[kind], "--rsi-plan"))
    assert calls.read_text() == ""

    assert measure(*KINDS[kind]).code == 0
    for call, planned in rows["total"].items():
        made = calls.read_text().split().count(call)
        assert made <= planned + listed_apart(rows, call), call
        assert planned <= 1.3 * made, call


@pytest.mark.slow
def test_the_calls_of_a_second_phase_are_listed_apart(measure, calls):
    args = ["--rsi-system=counted:Labeller", "--rsi-suite=counted:labels", "--rsi-claims=learns"]
    args += ["--rsi-seeds=5", "--rsi-cycles=1", "--rsi-budget=16", "--rsi-problems=12"]
    args += ["--rsi-axes=none"]
    rows = rows_of(measure(*args, "--rsi-plan"))
    assert rows["learns: silent"]["solve"] == 5 * 12

    assert measure(*args).record["claims"]["learns"]["verdict"] == "supported"
    for call, planned in rows["total"].items():
        made = calls.read_text().split().count(call)
        assert planned < made <= planned + listed_apart(rows, call), call


def dollars(plan):
    return [float(text.replace(",", "")) for text in re.findall(r"([\d,.]+) USD", plan.text)]


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "figures"), [(2, 2), (50, 1)])
def test_a_pilot_with_a_smaller_budget_does_not_mislead(measure, budget, figures):
    args = ("--rsi-system=counted:Learner", *TRAINED, "--rsi-budget=200")
    measure(*args, "--rsi-cycles=1", f"--rsi-budget={budget}")
    estimate = dollars(measure(*args, "--rsi-plan"))

    # Two cycles with 20 scores each, two exams of 20 rows, and the audit.
    cost = 2 * (1 + 20) + 2 * 20 + 9
    # A pilot that used its whole budget cannot show how much of a larger one would be used.
    assert len(estimate) == figures
    assert estimate[0] <= cost <= estimate[-1]


@pytest.mark.slow
def test_a_command_s_cost_grows_with_the_problems_that_it_can_practise(measure, project):
    project.makefile(".sh", solve="pytest-rsibench spend --usd=1; echo 0")
    args = (f"--rsi-system={COMMAND}", *TRAINED, "--rsi-budget=200")
    measure(*args, "--rsi-cycles=1", "--rsi-budget=1", "--rsi-problems=1")
    assert dollars(measure(*args, "--rsi-plan")) == [2 * 20 + 2 * 20 + 9]
