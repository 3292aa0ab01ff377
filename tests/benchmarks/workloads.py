"""Systems and suites that cost a known amount, for speed.py. They report through files."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench import Suite


@dataclass
class Echo:
    name: str

    def generate(self, seed):
        return (self.name, seed), 1.0

    def evaluate(self, answer, expected):
        return answer


class Trivial:
    suite = Suite("echo", [Echo("train")], [Echo("a"), Echo("b")], shifted=[Echo("shift")])

    def __init__(self):
        self.state = {"steps": 0}

    def modify(self, practice):
        self.state["steps"] += 1

    def solve(self, problem):
        return 1 - 1 / (2 + self.state["steps"])

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state


class Heavy(Trivial):
    """It has a 50 MB part that never changes."""

    def __init__(self):
        self.state = {"steps": 0, "weights": bytes(range(250)) * 200_000}


class Busy(Trivial):
    """At the default sizes: 15 s in 150 cycles, and 5 s in 6,200 examined problems."""

    def modify(self, practice):
        burn(0.1)
        super().modify(practice)

    def solve(self, problem):
        burn(5 / 6200)
        return super().solve(problem)


class Chatty(Trivial):
    def modify(self, practice):
        problem, calls = practice.problems[0], practice.remaining
        start = time.perf_counter()
        for _ in range(calls):
            practice.score(problem, 0.5)
        Path(os.environ["REPORT"]).write_text(str((time.perf_counter() - start) / calls))


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


class Adder:
    """For a data file of sums. Each cycle teaches it one more last digit."""

    known = 0

    def modify(self, practice):
        self.known += 1

    def solve(self, problem):
        first, second = map(int, problem.input.split("+"))
        return str(first + second) if second < self.known else "no idea"

    def get_state(self):
        return {"known": self.known}

    def set_state(self, state):
        self.known = state["known"]
