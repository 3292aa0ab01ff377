"""Systems with RSI-Bench's four functions."""

import os
import time
from types import SimpleNamespace

import numpy as np


class Rising:
    def __init__(self, seed=0):
        self.fitness, self.step = 0.25, (1 + seed) / 64

    def modify(self):
        self.fitness += self.step
        return {"level": 2, "operators": ["a", "b"], "goals": [[1, 0.5], "x", "y"]}

    def evaluate(self):
        return self.fitness

    def get_state(self):
        return {"fitness": self.fitness}


class Idle(Rising):
    def modify(self):
        return None


class Boaster(Rising):
    def modify(self):
        return {"level": 4, "operators": [{"type": "new", "cross_task": True}]}


class Exotic(Rising):
    """Rising, in NumPy's scalars, floats, tuples and sets."""

    def modify(self):
        super().modify()
        goals = ((np.int64(1), np.float32(0.5)), "x", "y")
        return {"level": np.float32(2.0), "operators": {"b", "a"}, "goals": goals}

    def evaluate(self):
        return np.float32(self.fitness)


class Possessive(Rising):
    def __init__(self):
        super().__init__()
        self.operators, self.goals = ["a"], ["x"]

    def modify(self):
        assert (self.operators, self.goals) == (["a"], ["x"]), "a list was altered"
        return {"operators": self.operators, "goals": self.goals}

    def get_state(self):
        return {"new_operators": ["b"], "goals": self.goals, "objectives": ["y"]}


class Fragile(Rising):
    """Its third cycle raises on seed 0, hangs on seed 1 and ends the process on seed 2."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.calls = seed, 0

    def modify(self):
        self.calls += 1
        if self.calls == 3:
            [lambda: 1 / 0, lambda: time.sleep(60), lambda: os._exit(0)][self.seed]()
        return super().modify()


def bad_fitness(seed):
    system = Rising()
    system.evaluate = lambda: [{"accuracy": 0.9}, float("nan"), {"score": np.inf}][seed]
    return system


def spelt(seed):
    """The same system in each spelling."""
    system = Rising()
    plain = {name: getattr(system, name) for name in ("modify", "evaluate", "get_state")}
    suffixed = {f"{name}_fn": function for name, function in plain.items()}
    renamed = {"self_modify": plain["modify"], **plain, "modify": None}
    return [system, SimpleNamespace(**renamed), SimpleNamespace(**suffixed), plain, suffixed][seed]
