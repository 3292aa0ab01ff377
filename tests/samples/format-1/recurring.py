"""The system and suite of scoring-2.json, whose three seeds all meet the same four problems."""

from pytest_rsibench import Suite


class Rows:
    """One of four rows. An answer from 0 to 1 scores as itself."""

    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        return (self.name, seed % 4), 1.0

    def evaluate(self, answer, expected):
        return float(answer)


class Earlier:
    """The baseline. A cycle adds 0.3, with 0.1 for each row after the first and 0.02 a seed."""

    suite = Suite("rows-v1", train=[Rows("train")], heldout=[Rows("held")], cycles=1, problems=4)
    gain = 0.3

    def __init__(self, seed):
        self.seed, self.state = seed, {"steps": 0}

    def modify(self, practice):
        self.state["steps"] += 1

    def solve(self, problem):
        return 0.2 + self.state["steps"] * (self.gain + problem.input[1] / 10 + self.seed / 50)

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)


class Later(Earlier):
    gain = 0.25
