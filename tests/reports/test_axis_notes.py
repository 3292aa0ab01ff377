"""What the reports say beside the axes, for a lookup table on a data file."""

import json

import pytest

from pytest_rsibench.cli import main

SYSTEM = """
class Table:
    levels = {"even": 3, "odd": 4}

    def __init__(self, offset=100):
        self.offset, self.parts = offset, {"even": {}, "odd": {}}

    def part(self, problem):
        return self.parts["odd" if problem.input[0] % 2 else "even"]

    def modify(self, practice):
        for problem in [*practice.problems, *practice.propose(self.offset + practice.cycle)]:
            self.part(problem)[problem.input[0]] = practice.expected(problem)

    def solve(self, problem):
        return self.part(problem).get(problem.input[0], "?")

    def get_state(self):
        return self.parts

    def set_state(self, state):
        self.parts = state
"""
SUITE = """
from pytest_rsibench.suites.data import from_file

class Key:
    def __init__(self, goal):
        if goal < 100:
            raise ValueError(goal)
        self.name, self.key = f"key{goal}", goal

    def generate(self, seed):
        return [self.key, seed], f"v{self.key}"

    def evaluate(self, answer, expected):
        return float(answer == expected)

suite = from_file("keys.jsonl", goal_task=Key)
"""
LEVELS = "smd, odr and the composite rest on declared levels, which are not verified: odd=4, even=3"
LEAD = "Held out, its lead over no-goals is +0.000"


@pytest.fixture
def table(project, run):
    project.makepyfile(table=SYSTEM, keys=SUITE)
    rows = [
        {"input": [n % 2, n], "expected": f"v{n % 2}", "split": "train" if n < 8 else "test"}
        for n in range(16)
    ]
    (project.path / "keys.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return lambda *args: run("rsibench", "--rsi-cycles=1", "--rsi-problems=8", *args)


def test_every_report_names_the_declared_levels_and_the_lead_of_the_goals(table, project, capsys):
    outputs = ["--rsi-markdown=r.md", "--rsi-html=r.html", "--junitxml=r.xml", "--rsi-json=r.json"]
    done = table("--rsi-system=table:Table", "--rsi-suite=keys:suite", "--rsi-seeds=3", *outputs)
    assert done.score("agg") == pytest.approx(1)
    capsys.readouterr()
    assert main(["compare", "r.json", "r.json"]) == 0
    files = [(project.path / name).read_text() for name in ("r.md", "r.html", "r.xml")]
    for report in (done.text, capsys.readouterr().out, *files):
        assert LEVELS in " ".join(report.split())
        assert LEAD in " ".join(report.split())
    assert f'name="rsi.composite.declared_levels" value="{LEVELS}."' in files[-1]
    assert main(["verify", "r.json"]) == 0
    (listed,) = done.record["settings"]["data"]["heldout"]
    assert (listed["table"], listed["unit"], listed["positions"]) == ("keys.jsonl", "line", "9-16")
    assert len(listed["hashes"]) == 8 * 8


def test_an_axis_at_0_says_why(table):
    options = "--rsi-suite=keys:suite", "--rsi-seeds=1", "--rsi-axes=agg"
    done = table("--rsi-system=table:Table(offset=0)", *options)
    assert "agg is 0, which makes the composite 0. None of its goals was valid" in done.text
    assert "declared levels" not in done.text


def test_the_remedies_for_a_data_file_name_what_its_user_can_type(table):
    options = "--rsi-suite=keys.jsonl", "--rsi-seeds=1", "--rsi-axes=agg,mas"
    axes = table("--rsi-system=table:Table", *options).record["axes"]
    assert "the split `shifted`" in axes["mas"]["reason"]
    assert "from_file(..., goal_task=...)" in axes["agg"]["reason"]
