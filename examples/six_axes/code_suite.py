"""The suite: the rows of codes.jsonl, and further codes that a system may ask to practise."""

import random
import string
from pathlib import Path

from pytest_rsibench.suites.data import from_file

# No code of the data file is here, so a goal can never be a way to practise the exam.
GOALS = {
    9: lambda word: word[0] + word[:-1],
    10: lambda word: word[-1].upper() + word[-2::-1],
    11: lambda word: word[2:] + word[:2],
    12: lambda word: word[1:-1],
    13: lambda word: word[::2],
    14: lambda word: word[-1] + word[:-1],
}


class Code:
    """The task for a goal, which is the number of a code."""

    def __init__(self, goal):
        if goal not in GOALS:
            raise ValueError(f"There is no code {goal!r} to practise.")
        self.code = int(goal)
        self.name = f"code-{self.code}"

    def generate(self, seed):
        rng = random.Random(seed)
        word = "".join(rng.sample(string.ascii_lowercase, rng.randint(5, 9)))
        return {"code": self.code, "word": word}, GOALS[self.code](word)

    def evaluate(self, answer, expected):
        return float(answer == expected)


suite = from_file(
    Path(__file__).parent / "codes.jsonl", goal_task=Code, cycles=4, problems=30, budget=40
)
