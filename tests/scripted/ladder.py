"""A suite in which the answer is the score, so that every figure can be worked out by hand."""

from dataclasses import dataclass

from pytest_rsibench import Suite


@dataclass(frozen=True)
class Rung:
    """The input is (name, seed), and an answer from 0 to 1 scores as itself."""

    name: str

    def generate(self, seed):
        return (self.name, seed), 1.0

    def evaluate(self, answer, expected):
        return float(answer)


def to_task(goal):
    if not isinstance(goal, str):
        raise ValueError(goal)
    return Rung(goal)


suite = Suite(
    name="ladder-v1",
    train=[Rung("train")],
    heldout=[Rung("a"), Rung("b")],
    shifted=[Rung("shift")],
    goal_task=to_task,
    cycles=4,
    budget=10,
    problems=3,
)


class Climber:
    """Scores 0.2 untrained, and 0.1 more after each cycle. Each cycle spends one unit."""

    suite = "ladder:suite"

    def __init__(self, seed):
        self.seed = seed
        self.state = {"steps": 0}

    def modify(self, practice):
        practice.score(practice.problems[0], 0.5)
        self.state["steps"] += 1

    def solve(self, problem):
        return min(0.2 + 0.1 * self.state["steps"], 1.0)

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)
