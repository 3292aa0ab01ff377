"""What a run asks, of whom and in what order, as a system that logs its calls sees it."""

from itertools import groupby

import pytest

LOGGER = """
import os
from pytest_rsibench.suites.data import from_rows

class Logger:
    suite = from_rows([{"input": f"item {n}", "expected": str(n)} for n in range(60)])

    def __init__(self, seed):
        self.seed, self.cycles = seed, 0

    def log(self, what):
        with open(os.environ["CALLS"], "a") as file:
            print(self.seed, what, file=file)

    def modify(self, practice):
        self.log("train")
        self.cycles += 1

    def solve(self, problem):
        self.log(f"state{self.cycles}")
        return problem.input.split()[1] if self.cycles else "?"

    def get_state(self):
        return {"cycles": self.cycles}

    def set_state(self, state):
        self.cycles = state["cycles"]
"""


@pytest.fixture
def calls(project, run, monkeypatch, tmp_path_factory):
    def calls(*options):
        project.makepyfile(logger=LOGGER)
        log = tmp_path_factory.mktemp("calls") / "log"
        monkeypatch.setenv("CALLS", str(log))
        done = run("--rsi-system=logger:Logger", "--rsi-cycles=2", "--rsi-problems=5", *options)
        assert done.code == 0, done.text
        return log.read_text().splitlines()

    return calls


def steps(calls, seed):
    return [what for what, _ in groupby(c.split()[1] for c in calls if c.startswith(f"{seed} "))]


def test_the_final_states_come_before_the_curve_and_odd_seeds_take_them_in_reverse(calls):
    made = calls("--rsi-seeds=2", "--rsi-axes=itq")
    # The untrained system is asked before any training, and again beside the first seed's exams.
    assert made[:6] == ["0 state0"] * 6
    assert steps(made, 0) == ["state0", "train", "state2", "state0", "state1"]
    assert steps(made, 1) == ["train", "state0", "state2", "state1"]


def test_a_test_of_the_user_s_that_asks_for_a_middle_state_keeps_the_order(project, calls):
    project.makepyfile(test_own="def test_middle(rsi_system): assert rsi_system.score(cycle=1)")
    made = calls("--rsi-seeds=2", "--rsi-axes=none")
    assert steps(made, 1) == ["train", "state0", "state2", "state1"]
