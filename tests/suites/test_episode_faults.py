"""What an environment's own troubles cost."""

import pytest

SOURCE = """
import math, os
from pytest_rsibench import Unavailable
from pytest_rsibench.suites.episodes import from_gymnasium

def note(word):
    with open(os.environ["CALLS"], "a") as file:
        print(word, file=file)

class Room:
    def __init__(self, reward):
        self.reward, self.was_down = reward, False
        note("made")

    def reset(self, seed):
        return seed, {}

    def step(self, action):
        if not self.was_down:
            self.was_down = True
            raise Unavailable("the simulator is busy", retry_after=0)
        return 0, self.reward * action, True, False, {}

    def close(self):
        note("closed")

def suite(broken=False):
    make = lambda: Room(math.nan if broken else 1.0)
    return from_gymnasium(make, worst=0, best=1, cycles=1, problems=2)

class Player:
    def __init__(self, crashes=False):
        self.action, self.crashes = 0, crashes

    def modify(self, practice):
        practice.problems[0].reset()
        self.action = 1

    def solve(self, problem):
        problem.reset()
        assert not (self.crashes and self.action)
        problem.step(self.action)

    def get_state(self):
        return {"action": self.action}

    def set_state(self, state):
        self.action = state["action"]
"""
ONE = ("--rsi-seeds=1", "--rsi-axes=none")


@pytest.fixture(autouse=True)
def calls(project, tmp_path_factory, monkeypatch):
    project.makepyfile(room=SOURCE)
    log = tmp_path_factory.mktemp("calls") / "calls"
    monkeypatch.setenv("CALLS", str(log))
    return log


def test_an_outage_of_a_step_is_waited_out(run):
    done = run("--rsi-system=room:Player", "--rsi-suite=room:suite", *ONE)
    assert (done.record["arms"]["system"]["score"], done.record["failures"]) == (1, [])
    assert done.record["budget"]["system"]["retries"] == 2


def test_a_reward_that_is_no_number_is_the_suite_s_fault(run):
    done = run("--rsi-system=room:Player", "--rsi-suite=room:suite(broken=True)", *ONE)
    assert "The suite is broken: step() of task" in done.text
    assert done.record["failures"] == []


def test_every_environment_is_closed(run, calls):
    run("--rsi-system=room:Player(crashes=True)", "--rsi-suite=room:suite", *ONE)
    words = calls.read_text().split()
    assert words.count("closed") == words.count("made") >= 5
