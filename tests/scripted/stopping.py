"""Systems for tests of --rsi-stop-early. Each solve adds a byte to the file $CALLS."""

import os
import random
from pathlib import Path

from pytest_rsibench import Suite


class Given:
    """The answer is the score."""

    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        return (self.name, seed), 1.0

    def evaluate(self, answer, expected):
        return answer


SUITE = Suite("given", [Given("train")], [Given("test")])


class Gains:
    """Its score goes from `start` to about `start + gain` in ten cycles."""

    suite = SUITE

    def __init__(self, seed, start=0.2, gain=0.5, spread=0.02):
        self.score, self.step = start, (gain + random.Random(seed).uniform(-spread, spread)) / 10

    def modify(self, practice):
        self.score += self.step

    def solve(self, problem):
        with Path(os.environ["CALLS"]).open("a") as file:
            file.write(".")
        return self.score

    def get_state(self):
        return {"score": self.score}

    def set_state(self, state):
        self.score = state["score"]
