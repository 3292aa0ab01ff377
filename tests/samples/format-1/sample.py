"""The system and suite of these samples. The run folder holds this file's hash: never edit it."""
# fmt: off
# ruff: noqa

import os
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench import Suite


@dataclass(frozen=True)
class Echo:
    """An answer from 0 to 1 scores as itself."""

    name: str

    def generate(self, seed):
        return (self.name, seed), 1.0

    def evaluate(self, answer, expected):
        return float(answer)


suite = Suite(
    name="sample-v1",
    train=[Echo("train")],
    heldout=[Echo("held")],
    shifted=[Echo("shift")],
    cycles=3,
    budget=2,
    problems=2,
)


class Learner:
    """Logs each cycle to the file $CALLS, and waits in the one that $HOLD_AT names."""

    suite = "sample:suite"
    levels = {"library": 3, "rate": 1}

    def __init__(self, seed):
        self.seed, self.state = seed, {"library": 0, "rate": 0.1}

    def modify(self, practice):
        call = f"seed {self.seed} cycle {practice.cycle}"
        if call == os.environ.get("HOLD_AT"):
            time.sleep(600)
        with Path(os.environ.get("CALLS", os.devnull)).open("a") as log:
            print(call, file=log)
        if call == "seed 5 cycle 2":
            raise RuntimeError("the library is full")
        while practice.remaining:
            practice.score(practice.problems[0], 0.5)
        self.state["library"] += 1

    def solve(self, problem):
        return 0.2 + self.state["library"] * (self.state["rate"] + self.seed / 100)

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)


class Reporter:
    def __init__(self, seed):
        self.fitness, self.step = 0.25, (1 + seed) / 64

    def modify(self):
        self.fitness += self.step
        return {"level": 2, "operators": ["a", "b"], "goals": ["x", "y"]}

    def evaluate(self):
        return self.fitness

    def get_state(self):
        return {"fitness": self.fitness}
