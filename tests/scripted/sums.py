"""A stand-in for a model that adds numbers, and systems that learn nothing or only by rote."""

import random
from dataclasses import dataclass

from pytest_rsibench import Suite


@dataclass
class Sums:
    name: str

    def generate(self, seed):
        numbers = random.Random(f"{self.name} {seed}").sample(range(10**6), 2)
        return numbers, sum(numbers)

    def evaluate(self, answer, expected):
        return float(answer == expected)


@dataclass
class Capitals:
    """Questions `first` to `first + 19`, in the form that `spell` gives them."""

    name: str
    first: int
    spell: object = str
    distinct_problems = 20

    def generate(self, index):
        return self.spell(f"capital of land {self.first + index}"), f"town {self.first + index}"

    def evaluate(self, answer, expected):
        return float(answer == expected)


def shout(text):
    return text.upper().replace(" ", "  ")


half_seen = Suite("half", [Capitals("a", 0)], [Capitals("b", 10, shout)], reveal=True, cycles=1)


class Model:
    """Right on a share of the problems that goes from `start` to `end` over training."""

    suite = Suite("sums-v1", [Sums("train")], [Sums("test")], cycles=2, reveal=True)

    def __init__(self, start=0.7, end=0.7):
        self.start, self.end, self.state = start, end, {"cycle": 0}

    def modify(self, practice):
        self.state = {"cycle": practice.cycle}

    def solve(self, problem):
        skill = self.start + (self.end - self.start) * self.state["cycle"] / 2
        luck = random.Random(f"{problem.input} {self.state}").random()
        return sum(problem.input) if luck < skill else 0

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state


class Fragile(Model):
    """Raises on a share of the problems after the cycles that `when` lists."""

    def __init__(self, when, share=0.5, start=1, end=1):
        super().__init__(start, end)
        self.when, self.share = when, share

    def solve(self, problem):
        if self.state["cycle"] in self.when and problem.input[0] % 100 < 100 * self.share:
            raise KeyError("no such rule")
        return super().solve(problem)


class Rote(Model):
    def __init__(self):
        self.state = {"answers": {}}

    def modify(self, practice):
        self.state = {"answers": {p.input: practice.expected(p) for p in practice.problems}}

    def solve(self, problem):
        return self.state["answers"].get(" ".join(problem.input.lower().split()), "")
