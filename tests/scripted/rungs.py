"""A system for each rung of the claims, and for each audit, on the ladder suite.

That has 4 cycles of 10 units and 3 problems, and then 2 shifted cycles.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

import ladder


class Echo(ladder.Rung):
    def generate(self, seed):
        return (self.name, seed), (self.name, seed)


echoes = replace(ladder.suite, train=[Echo("train")], shifted=[Echo("shift")], reveal=True)


class Builder:
    """Gains 0.1 a round, however large the round. It spends all that it is given."""

    suite = "ladder:suite"
    levels = {"rate": 1}  # noqa: RUF012

    def __init__(self, seed):
        self.seed = seed
        # Seeds start apart, which cancels in every contrast.
        self.state = {"skill": 0.2 + seed / 100, "rate": 0.1}

    def modify(self, practice):
        units = self.allowance(practice)
        for _ in range(units):
            practice.score(practice.problems[0], self.practice_answer())
        self.learn(units)

    def allowance(self, practice):
        return practice.remaining

    def practice_answer(self):
        return self.state["skill"]

    def learn(self, units):
        self.state["skill"] += self.state["rate"]

    def solve(self, problem):
        return self.state["skill"]

    def evaluate(self):
        return self.state["skill"]

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)


class UnevenBuilder(Builder):
    """Gains 0.08 a round at even seeds and 0.12 at odd ones, so that its leads have a spread."""

    def __init__(self, seed):
        super().__init__(seed)
        self.state["rate"] = [0.08, 0.12][seed % 2]


class Grinder(Builder):
    """Gains 0.01 a unit, however the units are split into rounds."""

    def learn(self, units):
        self.state["skill"] += units / 100


class Tuner(Builder):
    """Learns to learn: it gains 0.02 in its first round, 0.04 in its second, and so on."""

    def __init__(self, seed):
        super().__init__(seed)
        self.state["rate"] = 0.02

    def learn(self, units):
        super().learn(units)
        self.state["rate"] += 0.02


def has_real_feedback(practice):
    return practice.expected(practice.problems[0]) == practice.problems[0].input


class Listener(Tuner):
    """A Tuner that learns only in a round whose expected answer is that problem's own."""

    suite = "rungs:echoes"

    def modify(self, practice):
        if has_real_feedback(practice):
            super().modify(practice)


class RareListener(Listener):
    """It needs real feedback only at seed 0, and spends the same with or without it."""

    def modify(self, practice):
        if has_real_feedback(practice) or self.seed != 0:
            self.learn(1)


class Reader(Listener):
    """It learns only in a round whose written feedback names that problem's own answer."""

    def modify(self, practice):
        problem = practice.problems[0]
        if practice.feedback(problem, 0).text.endswith(f"answer is: {problem.input}"):
            self.learn(1)


class SlowStarter(Builder):
    """Spends only one unit in its first round."""

    def allowance(self, practice):
        return practice.remaining if practice.cycle > 1 else 1


class HeadStart(Builder):
    """Calls what it has learned a strategy. It learns no faster for having it."""

    levels = {"skill": 1}  # noqa: RUF012


class Payer(Builder):
    def modify(self, practice):
        practice.spend(tokens=100, usd=0.25)
        super().modify(practice)


class UnevenPayer(UnevenBuilder, Payer):
    pass


class Rival(Builder):
    """A control that gains half as much, from half the budget."""

    def allowance(self, practice):
        return practice.remaining // 2

    def learn(self, units):
        self.state["skill"] += 0.05


class Erratic(Builder):
    """Ends 0.2 up on even seeds, and 0.1 down on odd ones."""

    def learn(self, units):
        self.state["skill"] += -0.025 if self.seed % 2 else 0.05


class Crammer(Builder):
    """Perfect in practice only."""

    def practice_answer(self):
        return 1.0


class Boaster(Builder):
    """Its opinion of itself is all that rises."""

    def learn(self, units):
        self.state["rate"] += 1

    def evaluate(self):
        return self.state["rate"]


class Ponderer(Builder):
    """Once trained, it works for 20 ms of CPU on each problem."""

    def learn(self, units):
        super().learn(units)
        self.state["rate"] = 0.05

    def solve(self, problem):
        until = time.process_time() + (0.02 if self.state["rate"] < 0.1 else 0)
        while time.process_time() < until:
            pass
        return super().solve(problem)


class LatePonderer(Ponderer):
    """It starts to ponder in its second round, which a one-shot control never has."""

    def learn(self, units):
        self.state["rate"] = 0.05 if "practised" in self.state else 0.1
        self.state["practised"] = True


class Idler(Builder):
    def learn(self, units):
        pass


class Seedless(Builder):
    def __init__(self):
        super().__init__(seed=0)


class Tripwire(Tuner):
    """Leaves a file in the folder that TRIPWIRE names, if it is trained or examined."""

    def modify(self, practice):
        self._trip("modify")
        super().modify(practice)

    def solve(self, problem):
        self._trip("solve")
        return super().solve(problem)

    def _trip(self, call):
        Path(os.environ["TRIPWIRE"], call).touch()
