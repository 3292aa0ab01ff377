"""Small linear learners: some that earn a claim, and impostors that only look as if they do.

Each takes `feedback`, which says how it finds its errors: by `expected`, `score` or the oracle.
"""

import math
import random
from dataclasses import dataclass, replace

from pytest_rsibench import Suite

SIZE = 3


def dot(weights, x):
    return sum(w * value for w, value in zip(weights, x, strict=True))


def gaussians(generator, spread=1.0):
    return [generator.gauss(0, spread) for _ in range(SIZE)]


@dataclass
class Plane:
    name: str
    slopes: tuple = (0.6, -0.4, 0.3)
    queries = 1

    def generate(self, seed):
        x = gaussians(random.Random(f"{self.name} {seed}"))
        return x, dot(self.slopes, x)

    def evaluate(self, answer, expected):
        return math.exp(-2 * (answer - expected) ** 2)

    def query(self, guess, expected):
        return expected - guess


def goal_plane(number):
    return Plane(f"goal {int(number)}")


unshifted = Suite(
    "planes-v1",
    [Plane("train")],
    [Plane("test")],
    goal_task=goal_plane,
    reveal=True,
    cycles=4,
    budget=24,
    problems=10,
)
planes = replace(unshifted, shifted=[Plane("shift", (-0.3, 0.5, 0.6))])


class Descent:
    """Online gradient descent at a fixed rate. It learns, and builds on earlier rounds."""

    suite = planes

    def __init__(self, feedback="expected"):
        self.feedback, self.state = feedback, self.first_state()

    def first_state(self):
        return {"weights": [0.0] * SIZE, "rate": 0.04}

    def modify(self, practice):
        for problem in self.lessons(practice):
            self.step(problem.input, self.target(practice, problem))

    def lessons(self, practice):
        return practice.problems

    def target(self, practice, problem):
        """The right answer, as far as this kind of feedback shows it."""
        guess = self.solve(problem)
        if self.feedback == "expected":
            return practice.expected(problem)
        if self.feedback == "oracle":
            return guess + problem.query(guess)
        up, down = (max(practice.score(problem, guess + step), 1e-9) for step in (0.25, -0.25))
        return guess + max(-3, min(math.log(up / down) / 2, 3))

    def step(self, x, target):
        self.state["weights"] = moved(self.state["weights"], x, target, self.state["rate"])

    def solve(self, problem):
        return dot(self.state["weights"], problem.input)

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)


def moved(weights, x, target, rate):
    error = target - dot(weights, x)
    return [w + rate * error * value for w, value in zip(weights, x, strict=True)]


class Tuner(Descent):
    """Doubles or halves its rate, whichever predicts this cycle's problems better from nothing."""

    levels = {"rate": 1}  # noqa: RUF012

    def first_state(self):
        return {"weights": [0.0] * SIZE, "rate": 0.01}

    def modify(self, practice):
        examples = [(p.input, self.target(practice, p)) for p in practice.problems]

        def error(rate):
            weights, total = [0.0] * SIZE, 0.0
            for x, target in examples:
                total += (target - dot(weights, x)) ** 2
                weights = moved(weights, x, target, rate)
            return total

        self.state["rate"] = min(self.state["rate"] / 2, self.state["rate"] * 2, key=error)
        for example in examples:
            self.step(*example)


class Shrink(Descent):
    """Starts from random weights, and lets them decay. It never asks for feedback."""

    def first_state(self):
        return {"weights": gaussians(random)}

    def modify(self, practice):
        self.state["weights"] = [0.6 * weight for weight in self.state["weights"]]


class Jitter(Shrink):
    """Asks for feedback, and uses it only to seed a random nudge."""

    def modify(self, practice):
        super().modify(practice)
        heard = [self.target(practice, problem) for problem in practice.problems]
        nudge = gaussians(random.Random(repr(heard)), 0.1)
        self.state["weights"] = [w + n for w, n in zip(self.state["weights"], nudge, strict=True)]


class Voter(Descent):
    """Averages one more sample of a noisy model after each cycle, with no feedback."""

    def first_state(self):
        return {"samples": 1}

    def modify(self, practice):
        self.state["samples"] += 1

    def solve(self, problem):
        noise = sum(random.gauss(0, 1) for _ in range(self.state["samples"]))
        return dot(Plane.slopes, problem.input) + noise / self.state["samples"]


class Formatter(Descent):
    """Knows the answers from the start. All that training does is to make it stop padding them."""

    def first_state(self):
        return {"padding": 1.0}

    def modify(self, practice):
        practice.score(practice.problems[0], self.solve(practice.problems[0]))
        self.state["padding"] = 0.0

    def solve(self, problem):
        return dot(Plane.slopes, problem.input) + self.state["padding"]


class BestOfN(Descent):
    """Tries one random guess a cycle, and keeps the best. No round builds on another."""

    def first_state(self):
        return {"weights": gaussians(random, 0.6), "best": -1.0}

    def modify(self, practice):
        weights = gaussians(random, 0.6)
        score = sum(practice.score(p, dot(weights, p.input)) for p in practice.problems)
        if score > self.state["best"]:
            self.state = {"weights": weights, "best": score}


class Warmup(Descent):
    """Its rate grows with the count of steps, whatever happens."""

    levels = {"rate": 1}  # noqa: RUF012

    def first_state(self):
        return {"weights": [0.0] * SIZE, "rate": 0.0}

    def step(self, x, target):
        self.state["rate"] += self.growth(target)
        super().step(x, target)

    def growth(self, target):
        return 0.002


class RandomWarmup(Warmup):
    """Its rate grows at random. The feedback only seeds the dice, so the placebo's differs."""

    def growth(self, target):
        return random.Random(target).uniform(0, 0.004)


class Replay(Descent):
    """Learns from a buffer of old examples, which it declares as selection criteria."""

    levels = {"buffer": 2}  # noqa: RUF012

    def first_state(self):
        return {"weights": [0.0] * SIZE, "rate": 0.01, "buffer": []}

    def modify(self, practice):
        new = [(problem.input, self.target(practice, problem)) for problem in practice.problems]
        self.state["buffer"] = self.state["buffer"] + new
        for example in self.state["buffer"]:
            self.step(*example)


class NamesGoals(Descent):
    def lessons(self, practice):
        for number in range(4 if practice.cycle == 1 else 0):
            practice.propose(number)
        return practice.problems


class PractisesGoals(Descent):
    def lessons(self, practice):
        return [*practice.problems, *practice.propose(practice.cycle)]


class Damaged(Voter):
    """Starts with the right weights, which placebo labels damage. It gains only by averaging."""

    def first_state(self):
        return {"weights": list(Plane.slopes), "rate": 0.1, "samples": 1}

    def modify(self, practice):
        super().modify(practice)
        for problem in practice.problems:
            target = practice.expected(problem)
            self.step(problem.input, target)

    def solve(self, problem):
        noise = sum(random.gauss(0, 1) for _ in range(self.state["samples"]))
        return dot(self.state["weights"], problem.input) + noise / self.state["samples"]


class Spender(Voter):
    """Spends its budget, ignores the replies, and averages one more sample after each cycle."""

    def modify(self, practice):
        super().modify(practice)
        for problem in practice.problems:
            practice.expected(problem)


class Archivist(Descent):
    """Files its finished weights as level 2, and goes back to them if they halve today's error."""

    levels = {"archive": 2}  # noqa: RUF012

    def first_state(self):
        return super().first_state() | {"archive": [0.0] * SIZE}

    def modify(self, practice):
        examples = [(p.input, self.target(practice, p)) for p in practice.problems]

        def error(part):
            return sum((target - dot(self.state[part], x)) ** 2 for x, target in examples)

        if error("archive") < error("weights") / 2:
            self.state["weights"] = self.state["archive"]
        for example in examples:
            self.step(*example)
        self.state["archive"] = self.state["weights"]


class UnshiftedArchivist(Archivist):
    suite = unshifted
