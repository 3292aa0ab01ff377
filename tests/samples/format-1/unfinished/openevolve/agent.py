"""The run folder beside this file holds its hash: never edit it."""

from pytest_rsibench import Suite
from pytest_rsibench.adapters.openevolve import OpenEvolve


class Length:
    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        return (self.name, seed), None

    def evaluate(self, answer, expected):
        return min(answer.count("x += 1") / 10, 1)


suite = Suite("length-v1", [Length("train")], [Length("held")], cycles=4, budget=3, problems=1)


def reply(prompt):
    return "<<<<<<< SEARCH\n    return x\n=======\n    x += 1\n    return x\n>>>>>>> REPLACE"


def system():
    return OpenEvolve("def f(x):\n    return x\n", model=reply, batch=1)
