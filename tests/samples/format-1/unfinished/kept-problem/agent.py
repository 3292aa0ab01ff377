"""The run folder beside this file holds its hash: never edit it."""

import random
import time

from pytest_rsibench import Suite


class Echo:
    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        return (self.name, seed), random.Random(seed).random()

    def evaluate(self, answer, expected):
        return 1 - abs(answer - expected)


class Keeper:
    """Keeps its first practice and problem, and scores that problem again in every cycle."""

    suite = Suite("kept-v1", [Echo("train")], [Echo("held")], cycles=4, budget=2, problems=3)

    def __init__(self):
        self.state = {"practice": None, "problem": None, "guess": 0.0}

    def modify(self, practice):
        time.sleep(0.02)  # Long enough for the run to be stopped between two cycles.
        if self.state["problem"] is None:
            self.state |= {"practice": practice, "problem": practice.problems[0]}
        self.state["guess"] += practice.score(self.state["problem"], 0.5) / 8

    def solve(self, problem):
        return self.state["guess"]

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)
