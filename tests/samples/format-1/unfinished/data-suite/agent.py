"""The run folder beside this file holds its hash: never edit it."""


class Remainders:
    def __init__(self):
        self.labels = {}

    def modify(self, practice):
        problem = practice.problems[0]
        self.labels[int(problem.input) % 3] = practice.expected(problem)

    def solve(self, problem):
        return self.labels.get(int(problem.input) % 3, "?")

    def get_state(self):
        return {"labels": dict(self.labels)}

    def set_state(self, state):
        self.labels = dict(state["labels"])
