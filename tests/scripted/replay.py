"""A four-function system that plays back a script."""

import copy
import json
from pathlib import Path


class Replay:
    def __init__(self, case):
        self.case, self.now = case, case["start"]
        self.modified = self.evaluated = 0
        if case["has_reset"]:
            self.reset = lambda: setattr(self, "now", case["start"])

    def modify(self):
        step = self.case["steps"][self.modified % len(self.case["steps"])]
        self.modified += 1
        if "raises" in step:
            raise RuntimeError("scripted crash")
        self.now = step
        return copy.deepcopy(step["modify"])

    def evaluate(self):
        drift, value = self.case["drift"] * self.evaluated, self.now["evaluate"]
        self.evaluated += 1
        if isinstance(value, dict):
            return {key: number + drift for key, number in value.items()}
        return value + drift

    def get_state(self):
        return copy.deepcopy(self.now["state"])


def from_file():
    return Replay(json.loads(Path("case.json").read_text()))


def numbered(seed):
    return Replay(json.loads(Path("cases.jsonl").read_text().splitlines()[seed]))
