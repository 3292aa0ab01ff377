"""Systems that stand for a model which is slow to load. They log their calls with tracked.note."""

import os
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import ladder
from tracked import note

from pytest_rsibench import Unavailable, spend


class Rows(ladder.Rung):
    """Ten problems, which every seed meets."""

    distinct_problems = 10

    def generate(self, row):
        return f"{self.name}-{row}", 1.0


suite = replace(
    ladder.suite, train=[Rows("train")], heldout=[Rows("row")], shifted=[], cycles=2, problems=10
)


@cache
def load():
    note("load", os.environ["PYTEST_RSIBENCH_JOB"])
    return {"weight": 0.2, "uses": set()}


class Plain:
    """Trains the cached model in place. Its first state is the same at every seed."""

    suite = "heavy:suite"

    def __init__(self, seed):
        self.seed, self.model = seed, load()

    def modify(self, practice):
        self.use("training")
        note("modify", self.seed, practice.cycle)
        reward = practice.score(practice.problems[0], 0.5)
        self.model["weight"] += reward * random.uniform(0.1, 0.5)

    def solve(self, problem):
        self.use("exams")
        note("solve", self.model["weight"], problem.input)
        spend(tokens=1)
        return self.model["weight"] + int(problem.input[-1]) / 100

    def use(self, phase):
        self.model["uses"].add(phase)
        if len(self.model["uses"]) > 1:
            note("mixed")

    def get_state(self):
        return {"weight": self.model["weight"]}

    def set_state(self, state):
        self.model["weight"] = state["weight"]


class Batched(Plain):
    batch_size = 4
    solve = None

    def solve_batch(self, problems):
        note("batch", *(problem.input for problem in problems))
        return [Plain.solve(self, problem) for problem in problems]


class Heavy(Batched):
    keep_loaded = True
    deterministic = True


class Short(Batched):
    def solve_batch(self, problems):
        return super().solve_batch(problems)[:3]


class Choking(Heavy):
    """One row kills the trained system's process."""

    def solve_batch(self, problems):
        if self.model["weight"] > 0.2 and any(one.input == "row-3" for one in problems):
            os._exit(1)
        return super().solve_batch(problems)


class Interrupted(Heavy):
    """Its service is down for the first batch of the run."""

    def solve_batch(self, problems):
        marker = Path(os.environ["CALLS"]).with_name("was-down")
        if len(problems) > 1 and not marker.exists():
            marker.touch()
            raise Unavailable("down", retry_after=0)
        return super().solve_batch(problems)


class Sampling(Heavy):
    def solve_batch(self, problems):
        return [random.Random(problem.seed).random() for problem in problems]


class Seeded(Heavy):
    def solve_batch(self, problems):
        return [self.seed / 10 for _ in problems]


class Stained(Heavy):
    """Training marks the cached model in a way that set_state does not undo."""

    def __init__(self, seed):
        super().__init__(seed)
        self.bonus = self.model.get("stain", 0)

    def modify(self, practice):
        super().modify(practice)
        self.model["stain"] = 0.1

    def solve_batch(self, problems):
        return [answer + self.bonus for answer in super().solve_batch(problems)]
