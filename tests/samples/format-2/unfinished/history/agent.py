"""The system of this sample. The run folder holds this file's hash: never edit it."""

import json
import re
import time
from pathlib import Path

CALLS = Path(__file__).parent / "calls"


class Calculator:
    """A version says up to which number it is right, and on which numbers it crashes."""

    def __init__(self, version):
        self.name, self.rules = version.stem, json.loads(version.read_text())

    def solve(self, problem):
        task, number = re.search(r"(double|square) of (\d+)", problem.input).groups()
        number = int(number)
        self.note(f"{self.name} {task} {number}")
        if number in self.rules["crashes"]:
            raise ValueError(f"cannot read {number}")
        if problem.input in self.rules["examples"]:
            return self.rules["examples"][problem.input]
        if number > self.rules[task]:
            return "0"
        return str(2 * number if task == "double" else number**2)

    def note(self, call):
        log = CALLS / "log"
        if not log.exists():
            return
        if (CALLS / "hold").exists() and len(log.read_text().splitlines()) == 17:
            (CALLS / "held").touch()
            time.sleep(600)
        with log.open("a") as file:
            file.write(call + "\n")
