"""What it costs to check that a goal is none of the suite's own tasks."""

import pytest

SUITE = """
import random
from dataclasses import dataclass

from pytest_rsibench import Suite


@dataclass
class Noisy:
    name: str
    inputs: str

    def generate(self, seed):
        if self.name == "held":
            with open("drawn.txt", "a") as file:
                print(seed, file=file)
        return (self.inputs, seed), [random.random() for _ in self.name]

    def evaluate(self, answer, expected):
        return random.random()


class Proposer:
    suite = Suite(
        "noisy",
        [Noisy("train", "train")],
        [Noisy("held", "held")],
        goal_task=lambda goal: Noisy(f"goal-{goal}", goal),
        cycles=2,
        problems=2,
    )

    def __init__(self):
        self.state = {"offered": [], "scores": []}

    def modify(self, practice):
        self.state["offered"] += [len(practice.propose("train"))]
        self.state["scores"] += [practice.score(practice.problems[0], 0)]
        self.state["offered"] += [len(practice.propose("new"))]

    def solve(self, problem):
        return 0

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state
"""


@pytest.fixture
def propose(run, project):
    project.makepyfile(goals=SUITE)
    return lambda *args: run("--rsi-system=goals:Proposer", *args)


def test_a_job_draws_the_suite_s_tasks_once_for_all_goals(propose, project):
    done = propose("--rsi-axes=agg", "--rsi-seeds=3")
    assert done.record["axes"]["agg"]["metrics"]["feasible"] == 3 * 2
    # Once to check the splits before the run, and once for the goals.
    assert (project.path / "drawn.txt").read_text().split().count("11") == 2


def test_a_noisy_score_after_a_refused_goal_does_not_depend_on_the_job_s_earlier_work(
    propose, project
):
    project.makepyfile(
        test_state="""
        def test(rsi_system, rsi_seed):
            assert rsi_system.state()["offered"] == [0, 2, 0, 2]
            with open(f"seed{rsi_seed}.txt", "a") as file:
                print(rsi_system.state()["scores"], file=file)
        """
    )
    assert propose("test_state.py", "--rsi-seeds=2").code == 0
    assert propose("test_state.py", "--rsi-seeds=1", "--rsi-first-seed=1").code == 0
    after_another, alone = (project.path / "seed1.txt").read_text().splitlines()
    assert after_another == alone
