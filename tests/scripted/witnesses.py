"""Systems that write down what they meet. Run them with --rsi-allow-write=notes."""

import json
import os
import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from by_hand import Counters, Layered
from ladder import Rung, suite

from pytest_rsibench import BudgetExhausted


def note(kind, **facts):
    with (Path(__file__).parent / "notes" / f"{kind}.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def outcome(call, *args):
    try:
        return call(*args)
    except Exception as error:
        return type(error).__name__


class Oracle(Rung):
    queries = 2

    def query(self, x, expected):
        return x + expected


class Loss(Rung):
    worst, best = 10, 0


class Percentage(Rung):
    best = 100


generous = replace(suite, train=[Oracle("train")], heldout=[Oracle("a")], reveal=True)
scaled = replace(suite, heldout=[Loss("loss"), Loss("awful"), Percentage("percent")])


class Accountant(Counters):
    suite = "witnesses:generous"

    def act(self, practice):
        problem = practice.problems[0]
        calls = [
            (practice.score, problem, 0.25),
            (practice.expected, problem),
            *[(problem.query, 5)] * 3,
            (lambda: len(practice.propose("goal")),),
            (lambda: len(practice.propose(7)),),
            (lambda: practice.spend(tokens=100, usd=0.25),),
        ]
        ledger = [[outcome(*call), practice.remaining] for call in calls]
        note("modify", cycle=practice.cycle, ledger=ledger)

    def solve(self, problem):
        note("solve", replies=[outcome(problem.query, 5) for _ in range(3)])
        return 0.5


class Spendthrift(Counters):
    def act(self, practice):
        while True:
            practice.score(practice.problems[0], 0.5)


class Swallower(Counters):
    def act(self, practice):
        scores = []
        for _ in range(25):
            with suppress(BudgetExhausted):
                scores.append(practice.score(practice.problems[0], 0.5))
        note("modify", scores=len(scores), goal=outcome(practice.propose, "goal"))


class Scaled(Counters):
    def height(self, task, steps):
        answers = {"loss": (8, 2), "awful": (50, 5), "percent": (20, 40)}
        return answers.get(task, (0.5, 7))[steps > 0]


class Editor:
    """All that it learns is in a file: each line is worth 0.1."""

    suite = "ladder:suite"
    levels = {"source": 4}  # noqa: RUF012

    def __init__(self, workdir):
        self.path = workdir / "source.txt"
        self.path.write_text("line\n" * 2)

    def modify(self, practice):
        assert Path.cwd().samefile(self.path.parent)
        self.path.write_text(self.path.read_text() + "line\n")

    def solve(self, problem):
        return 0.1 * len(self.path.read_text().splitlines())

    def get_state(self):
        return {"source": self.path}

    def set_state(self, state):
        assert state["source"] == self.path


CACHE = set()


class Hoarder(Counters):
    """Scores 1 if the module remembers training or another state, and else 0.2."""

    def act(self, practice):
        CACHE.add("trained")

    def height(self, task, steps):
        CACHE.add(steps)
        return 1.0 if len(CACHE) > 1 else 0.2


def streams():
    return [random.random(), np.random.random(), hash("text")]


class Diarist(Layered):
    def act(self, practice):
        inputs = [problem.input for problem in practice.problems]
        met = {"inputs": inputs, "streams": streams()}
        note("modify", seed=self.seed, cycle=practice.cycle, pid=os.getpid(), met=met)
        # How much one arm draws must not shift what it draws next.
        for _ in range(self.state["library"]):
            streams()

    def solve(self, problem):
        state = [self.state["steps"], self.state["library"]]
        note("solve", seed=self.seed, state=state, input=problem.input, streams=streams())
        return super().solve(problem)


class IdleLibrary(Diarist):
    def act(self, practice):
        self.state["library"] = 0
        super().act(practice)
