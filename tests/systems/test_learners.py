"""The learners of the symbolic, architectures and drift suites."""

import pickle
import subprocess
import sys
from functools import partial
from statistics import mean
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_rsibench.suites import architectures, drift, symbolic
from pytest_rsibench.systems import ArchitectureLearner, DriftLearner, SymbolicLearner

PAIRS = pytest.mark.parametrize(
    ("learner", "suite"),
    [
        (SymbolicLearner, symbolic.suite),
        (ArchitectureLearner, architectures.suite),
        (DriftLearner, drift.suite),
    ],
    ids=["symbolic", "architectures", "drift"],
)


def draw(task, seed):
    shown, hidden = task.generate(seed)
    query = partial(task.query, expected=hidden) if hasattr(task, "query") else None
    return SimpleNamespace(task=task, input=shown, hidden=hidden, query=query)


class Practice:
    """The contract's practice, in this process."""

    def __init__(self, tasks, cycle, budget):
        self.cycle, self.remaining = cycle, budget
        self.problems = [draw(task, 100 * cycle + i) for i in range(8) for task in tasks]

    def expected(self, problem):
        assert self.remaining
        self.remaining -= 1
        return problem.hidden

    def score(self, problem, answer):
        return problem.task.evaluate(answer, self.expected(problem))


def train(system, suite, tasks, cycles):
    for cycle in cycles:
        system.modify(Practice(tasks, cycle, suite.budget))
    return system


def scores(system, tasks):
    problems = [draw(task, seed) for task in tasks for seed in range(5)]
    return [p.task.evaluate(system.solve(p), p.hidden) for p in problems]


@PAIRS
def test_all_that_is_learned_is_in_the_state(learner, suite):
    trained, copy = train(learner(), suite, suite.train, range(1, 5)), learner()
    assert scores(copy, suite.heldout) != scores(trained, suite.heldout)
    copy.set_state(pickle.loads(pickle.dumps(trained.get_state())))
    for system in (trained, copy):
        train(system, suite, suite.train, [5])
    assert scores(copy, suite.heldout) == scores(trained, suite.heldout)
    assert copy.get_state().keys() == learner.levels.keys()


@PAIRS
@pytest.mark.parametrize("budget", [0, 1, 7])
def test_any_budget_is_spent_and_never_exceeded(learner, suite, budget):
    practice = Practice(suite.train, 1, budget)
    learner().modify(practice)
    # A duel of designs costs two units, so an odd one is left.
    assert practice.remaining == (budget % 2 if learner is ArchitectureLearner else 0)


def test_the_symbolic_learner_recovers_an_exact_formula():
    x = np.linspace(-2, 2, 16)
    answer = SymbolicLearner().solve(SimpleNamespace(input=(x, 3 * np.sin(x) - x**2 + 1)))
    far = np.linspace(-5, 5, 30)
    truth = (far, 3 * np.sin(far) - far**2 + 1)
    assert symbolic.suite.train[0].evaluate(answer, truth) == pytest.approx(1)


def test_the_architecture_learner_follows_the_scores():
    system, practice = ArchitectureLearner(), Practice(architectures.suite.train, 1, 800)

    def score(problem, design):
        practice.expected(problem)
        return 1 - design["rate"]

    practice.score = score
    system.modify(practice)
    assert system.design["rate"] == 0.001


def test_the_drift_learner_finds_each_rule_in_turn():
    suite = drift.suite
    system = train(DriftLearner(), suite, suite.train, range(1, 6))
    assert (1, 2) in system.products
    before = mean(scores(system, suite.shifted))
    train(system, suite, suite.shifted, range(6, 11))
    assert (0, 4) in system.products
    assert mean(scores(system, suite.shifted)) > before + 0.15


def test_no_learner_imports_its_tasks():
    names = "ArchitectureLearner, DriftLearner, SymbolicLearner"
    script = f"from pytest_rsibench.systems import {names}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {architectures.__name__, drift.__name__, symbolic.__name__} & set(loaded)


@pytest.mark.slow
@PAIRS
def test_a_real_run_has_no_fault_and_a_matched_control(run, learner, suite):
    system = f"--rsi-system=pytest_rsibench.systems:{learner.__name__}"
    done = run(
        system, "--rsi-seeds=1", "--rsi-cycles=2", "--rsi-claims=compounds", "--rsi-axes=mas"
    )
    assert done.code == 0
    assert done.record["suite"] == suite.name
    assert done.record["failures"] == []
    assert done.record["axes"]["mas"]["status"] == "measured"
    spent = {arm: spend["spent"] for arm, spend in done.record["budget"].items()}
    assert spent["best-round"] == 2 * suite.budget
    assert done.record["contrasts"]["compounds"]["matched"]
