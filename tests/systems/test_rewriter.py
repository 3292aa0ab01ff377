"""Rewriter, and its control."""

import difflib
import pickle
import random
import subprocess
import sys
from statistics import mean
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_rsibench.suites import sensors
from pytest_rsibench.suites.sensors import suite
from pytest_rsibench.systems import FixedRule, Rewriter
from pytest_rsibench.systems._rewriter import EDITOR, RULE, _edits

DIALS = [suite.goal_task(index) for index in range(6, 10)]


def draw(tasks, first):
    drawn = [(task, *task.generate(first + i)) for i in range(suite.problems) for task in tasks]
    return [SimpleNamespace(task=task, input=x, outputs=y) for task, x, y in drawn]


class Practice:
    """The contract's practice, in this process."""

    def __init__(self, tasks, cycle, budget=suite.budget, goals=True):
        self.cycle, self.remaining, self.goals = cycle, budget, goals
        self.problems = draw(tasks, 100 * cycle)

    def charge(self):
        assert self.remaining
        self.remaining -= 1

    def expected(self, problem):
        self.charge()
        return problem.outputs

    def propose(self, goal):
        self.charge()
        return draw([suite.goal_task(goal)], 100 * self.cycle) if self.goals else []


def train(system, tasks=suite.train, cycles=range(1, 11), **options):
    for cycle in cycles:
        random.seed(cycle)
        system.modify(Practice(tasks, cycle, **options))
    return system


def score(system, tasks):
    return mean(max(0, 1 - p.task.evaluate(system.solve(p), p.outputs)) for p in draw(tasks, 0))


@pytest.fixture
def trained():
    return train(Rewriter())


def test_it_finds_the_hidden_terms_and_beats_the_fixed_rule(trained):
    assert {"x[0] * x[2]", "x[5] * x[5]", "abs(x[3])"} <= {*trained.operators}
    assert score(Rewriter(), suite.heldout) == 0
    assert score(trained, suite.heldout) > score(train(FixedRule()), suite.heldout) > 0.5


def test_it_rewrites_its_rule_and_its_editor(trained):
    assert "A step size for each weight" in trained.rule
    # Only some runs keep an edit to the editor.
    runs = (train(Rewriter(), cycles=range(first, first + 10)) for first in range(11, 99, 10))
    assert any(system.editor != EDITOR for system in runs)


def test_the_state_s_source_is_what_runs():
    system = Rewriter()
    editor = "def edits(source):\n    yield source.replace('= 0.0', '= 1.0')\n"
    stalled = RULE.replace("RATE = 1.0", "RATE = 0.0")
    system.set_state(system.get_state() | {"rule": stalled, "editor": editor})
    assert train(system, cycles=[1]).rule == RULE


@pytest.mark.parametrize("rate", ["0.0", "1e300", "np.nan"])
def test_an_edit_that_does_worse_is_dropped(rate):
    system = Rewriter()
    system.editor = f"def edits(source):\n    yield source.replace('1.0', '{rate}')\n"
    assert train(system, cycles=[1]).rule == RULE


def test_each_edit_is_a_diff_of_one_line(trained):
    for source in (RULE, EDITOR, trained.rule):
        for edited in _edits(EDITOR, source):
            compile(edited, "edited", "exec")
            signs = [line[0] for line in difflib.ndiff(source.split("\n"), edited.split("\n"))]
            assert signs.count("-") <= signs.count("+") == 1


def test_the_control_differs_only_in_never_editing(trained):
    control = train(FixedRule(rate=0.5))
    assert (control.rule, control.editor) == (RULE.replace("RATE = 1.0", "RATE = 0.5"), EDITOR)
    assert (control.operators, control.goals) == (trained.operators, trained.goals)


def test_its_goals_teach_what_training_does_not(trained):
    assert trained.goals == (6, 7, 8, 9)
    assert score(trained, DIALS) > 0.6
    assert score(train(Rewriter(), goals=False), DIALS) == 0


def test_it_recovers_from_the_shift(trained):
    assert score(trained, suite.shifted) < 0.1
    assert score(train(trained, suite.shifted, range(11, 16)), suite.shifted) > 0.7


def test_all_that_is_learned_is_in_the_state(trained):
    copy = Rewriter()
    copy.set_state(pickle.loads(pickle.dumps(trained.get_state())))
    for system in (trained, copy):
        train(system, suite.shifted, [11])
    np.testing.assert_equal(copy.get_state(), trained.get_state())


@pytest.mark.parametrize("part", Rewriter.levels)
def test_any_part_can_be_knocked_out(trained, part):
    trained.set_state(trained.get_state() | {part: Rewriter().get_state()[part]})
    assert 0 <= score(trained, suite.heldout) <= 1
    assert score(train(trained, cycles=[11]), suite.heldout) > 0


@pytest.mark.parametrize("budget", [0, 1, 4, 8])
def test_any_budget_is_spent_and_never_exceeded(budget):
    practice = Practice(suite.train, 1, budget)
    Rewriter().modify(practice)
    assert practice.remaining == 0


def test_it_does_not_import_its_tasks():
    script = "from pytest_rsibench.systems import Rewriter; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert sensors.__name__ not in loaded


@pytest.mark.slow
def test_a_real_run_has_no_fault_or_leak_and_a_matched_control(run):
    control = "pytest_rsibench.systems:FixedRule"
    system = "--rsi-system=pytest_rsibench.systems:Rewriter"
    done = run(system, f"--rsi-control={control}", "--rsi-seeds=1", "--rsi-cycles=2")
    assert (done.code, done.record["suite"]) == (0, suite.name)
    assert done.record["failures"] == []
    assert "leak" not in str(done.record["audits"])
    assert done.record["contrasts"][control]["matched"]
