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
    def calls(*options, traits=""):
        project.makepyfile(logger=LOGGER + traits)
        log = tmp_path_factory.mktemp("calls") / "log"
        monkeypatch.setenv("CALLS", str(log))
        done = run("--rsi-system=logger:Logger", "--rsi-cycles=2", "--rsi-problems=18", *options)
        assert done.code == 0, done.text
        return log.read_text().splitlines()

    return calls


def steps(calls, seed):
    return [call.split()[1] for call in calls if call.startswith(f"{seed} ")]


def pairs(steps):
    return list(zip(steps[::2], steps[1::2], strict=True))


def test_the_first_and_last_state_take_each_problem_in_a_drawn_order_before_the_curve(calls):
    made = calls("--rsi-seeds=2", "--rsi-axes=itq")
    # The untrained system is asked before any training, and again before the first exam.
    assert steps(made, 0)[:11] == ["state0"] * 6 + ["train"] * 2 + ["state0"] * 3
    exams = steps(made, 1)[2:]
    assert set(pairs(exams[:36])) == {("state0", "state2"), ("state2", "state0")}
    assert exams[36:] == ["state1"] * 18


def test_a_test_of_the_user_s_that_asks_for_a_middle_state_keeps_the_order(project, calls):
    project.makepyfile(test_own="def test_middle(rsi_system): assert rsi_system.score(cycle=1)")
    made = calls("--rsi-seeds=2", "--rsi-axes=none")
    assert steps(made, 1)[38:] == ["state1"] * 18


def test_a_system_that_is_kept_loaded_shares_ten_turns_and_odd_seeds_begin_with_the_control(calls):
    made = calls("--rsi-seeds=2", "--rsi-axes=none", traits="\nLogger.keep_loaded = True")
    turns = [(state, len(list(some))) for state, some in groupby(steps(made, 1)[2:])]
    assert [state for state, _ in turns] == ["state0", "state2"] * 5
    assert {length for _, length in turns} == {3, 4}
