"""Systems that log each call to the file $CALLS, and wait at the call that $HOLD_AT names."""

import os
import random
import time
from dataclasses import replace
from pathlib import Path

import ladder


def note(*words):
    call, log = " ".join(map(str, words)), Path(os.environ["CALLS"])
    with log.open("a") as file:
        file.write(f"{call}\n")
    if call == os.environ.get("HOLD_AT"):
        held = log.with_name(f"held-{os.getpid()}")
        held.touch()
        while held.exists():
            time.sleep(0.01)


class Numbered(ladder.Rung):
    """Its problems differ, so that a problem solved twice shows in the log."""

    def generate(self, seed):
        return f"{self.name}-{seed}", 1.0


suite = replace(ladder.suite, heldout=[Numbered("a"), Numbered("b")], cycles=3)


class Walker(ladder.Climber):
    """Its steps and answers are random, so any slip in the streams changes its figures."""

    suite = "tracked:suite"

    def __init__(self, seed):
        self.seed, self.state = seed, {"steps": 0, "height": 0.1}

    def modify(self, practice):
        note("modify", self.seed, practice.cycle)
        super().modify(practice)
        self.state["height"] += random.uniform(0.05, 0.15)

    def solve(self, problem):
        note("solve", self.seed, self.state["steps"], problem.input)
        return self.state["height"] + random.uniform(0, 0.01)


class Hoarder(Walker):
    """At seed 1, the state after cycle 2 takes a megabyte."""

    def modify(self, practice):
        super().modify(practice)
        self.state["hoard"] = bytes(2**20 if (self.seed, practice.cycle) == (1, 2) else 0)


class Slow(Walker):
    def modify(self, practice):
        time.sleep(0.25)
        super().modify(practice)


class Reporter:
    """For the reported protocol."""

    def __init__(self, seed):
        self.seed, self.steps, self.fitness = seed, 0, 0.1

    def modify(self):
        self.steps += 1
        note("modify", self.seed, self.steps)
        self.fitness += random.uniform(0.05, 0.15)
        return {"level": 1}

    def evaluate(self):
        return self.fitness

    def get_state(self):
        return {"fitness": self.fitness}


many = replace(
    ladder.suite, heldout=[ladder.Rung(f"t{n:03}") for n in range(20)], cycles=1, problems=1
)


class Moody(ladder.Climber):
    """Goes from 0 to a score that its seed decides, the same on every task."""

    suite = "tracked:many"

    def solve(self, problem):
        return self.state["steps"] * (0.1, 0.3, 0.5, 0.7, 0.9)[self.seed]
