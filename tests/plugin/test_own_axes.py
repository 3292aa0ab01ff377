"""A user's axis is held to the standard of the built-in ones."""

import random

import pytest

AGENT = """
class Nearest:
    def __init__(self):
        self.seen = {}

    def modify(self, practice):
        self.seen |= {p.input: practice.expected(p) for p in practice.problems}

    def solve(self, problem):
        nearest = min(self.seen, key=lambda x: abs(int(x) - int(problem.input)), default=None)
        return self.seen.get(nearest, "h")

    def get_state(self):
        return {"seen": dict(sorted(self.seen.items()))}

    def set_state(self, state):
        self.seen = state["seen"]
"""

FORMS = """
import pytest


@pytest.mark.rsi_axis("mapped")
def test_mapped(rsi_system, rsi_control, rsi_score):
    theirs = {a.problem: a.score for a in rsi_control.attempts()}
    rsi_score({a.problem: 10 * (a.score - theirs[a.problem]) for a in rsi_system.attempts()}, 10)


def test_attempts(rsi_system, rsi_task):
    first, last = rsi_system.attempts(rsi_task, cycle=0), rsi_system.attempts(rsi_task)
    assert [a.problem for a in first] == [a.problem for a in last]
    assert {a.answer for a in first} == {"h"}
    assert all(a.score == (int(a.input) < 500) for a in first)
    assert sum(a.score for a in last) / len(last) == pytest.approx(rsi_system.score(rsi_task))
    assert {(a.tokens, a.usd) for a in last} == {(None, None)}
"""

ON_FILE = ("--rsi-system=agent:Nearest", "--rsi-suite=rows.csv", "--rsi-seeds=3", "--rsi-cycles=1")


@pytest.fixture(autouse=True)
def _files(project):
    numbers = random.Random(0).sample(range(1000), 60)
    rows = [f"{number},{'h' if number < 500 else 't'}" for number in numbers]
    (project.path / "rows.csv").write_text("\n".join(["input,expected", *rows]))
    project.makepyfile(agent=AGENT)


def test_figures_by_problem_have_the_built_in_interval(project, run):
    project.makepyfile(test_mine=FORMS)
    done = run(*ON_FILE, "--rsi-axes=mapped", "--rsi-min=mapped=0.01", "--rsi-gate-on=lower")
    assert done.code == 0
    axis, improves = done.record["axes"]["mapped"], done.record["contrasts"]["improves"]
    assert axis["score"] == pytest.approx(improves["difference"])
    assert axis["interval"] == pytest.approx(improves["interval"])
