"""Systems for the question whether a gain is what it seems. Each input ends in a number."""

import random

from pytest_rsibench import spend


def parity(problem):
    return "odd" if int(problem.input.split()[-1]) % 2 else "even"


class Trained:
    def __init__(self):
        self.trained = False

    def modify(self, practice):
        self.trained = True

    def get_state(self):
        return {"trained": self.trained}

    def set_state(self, state):
        self.trained = state["trained"]


class Brief(Trained):
    def solve(self, problem):
        word = parity(problem)
        return word if self.trained else f"I looked at the last digit. So the answer is {word}."


class Bolder(Trained):
    """It is right as often as before where it answers, and has stopped replying "?"."""

    def solve(self, problem):
        number = int(problem.input.split()[-1])
        if not self.trained and number % 5 < 3:
            return "?"
        return parity(problem) if number % 7 else "odd"


class Constant(Trained):
    def solve(self, problem):
        return "no" if self.trained else "yes"


class Learner(Trained):
    def solve(self, problem):
        return parity(problem) if self.trained else "odd"


class Fixed(Learner):
    deterministic = True


class Sharpens(Trained):
    """It gets surer of the problems that it could already solve, and solves no others."""

    def can_solve(self, number):
        return number % 3 > 0

    def solve(self, problem):
        spend(tokens=1)
        number, dice = int(problem.input.split()[-1]), random.Random(problem.seed)
        is_right = self.can_solve(number) and dice.random() < (0.95 if self.trained else 0.45)
        answer = number + 1 if is_right else -dice.randrange(1, 1000)
        return dice.choice(["It is {}.", "The answer is {}", "{}.0"]).format(answer)


class Extends(Sharpens):
    def can_solve(self, number):
        return self.trained or super().can_solve(number)
