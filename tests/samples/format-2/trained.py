"""The system of trained.json, on trained.csv. Its baseline is the same with `pace=2`."""


class Labels:
    """Learns the label of each last digit, and of one more digit in each cycle than in the last."""

    levels = {"labels": 0, "pace": 1}

    def __init__(self, pace=1):
        self.labels, self.pace = {}, pace

    def modify(self, practice):
        new = [p for p in practice.problems if int(p.input) % 10 not in self.labels]
        for problem in practice.problems[: practice.remaining]:
            label = practice.expected(problem)
            if problem in new[: self.pace]:
                self.labels[int(problem.input) % 10] = label
        self.pace += 1

    def solve(self, problem):
        number = int(problem.input)
        # The untrained system and the trained one each crash on rows of their own, and both on 55.
        if number in ((47, 55, 62) if self.labels else (43, 55, 68)):
            raise ValueError(f"cannot read {number}")
        return self.labels.get(number % 10, "a")

    def get_state(self):
        return {"labels": dict(self.labels), "pace": self.pace}

    def set_state(self, state):
        self.labels, self.pace = dict(state["labels"]), state["pace"]
