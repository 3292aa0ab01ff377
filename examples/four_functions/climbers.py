"""One hill climber, written for RSI-Bench and then for the measured protocol."""

import random
from dataclasses import dataclass

from pytest_rsibench import Suite


def closeness(answer, expected):
    return 1 / (1 + abs(answer - expected))


class Reported:
    """It owns its data and grades itself."""

    def __init__(self):
        self.slope = 0.0

    def modify(self):
        self.slope = max(self.slope, self.slope + random.gauss(0, 0.3), key=self.fitness)
        return {"level": 1}

    def evaluate(self):
        return self.fitness(self.slope)

    def get_state(self):
        return {"slope": self.slope}

    def fitness(self, slope):
        return closeness(slope * 0.5, 3 * 0.5)


@dataclass
class Line:
    name: str
    reach: float

    def generate(self, seed):
        x = random.Random(seed).uniform(-self.reach, self.reach)
        return x, 3 * x

    def evaluate(self, answer, expected):
        return closeness(answer, expected)


class Measured:
    """The data and the grading have moved into a suite."""

    suite = Suite("lines-v1", train=[Line("near", 1)], heldout=[Line("far", 2)], budget=10)

    def __init__(self):
        self.slope = 0.0

    def modify(self, practice):
        for problem in practice.problems:
            slopes = self.slope, self.slope + random.gauss(0, 0.3)
            self.slope = max(slopes, key=lambda s: practice.score(problem, s * problem.input))

    def solve(self, problem):
        return self.slope * problem.input

    def get_state(self):
        return {"slope": self.slope}

    def set_state(self, state):
        self.slope = state["slope"]
