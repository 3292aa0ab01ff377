"""Systems and a suite that declare costs, and note each paid call in the file $BILL."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from ladder import Climber, Rung

from pytest_rsibench import Suite, spend


def pay(what, tokens, usd=None):
    if bill := os.environ.get("BILL"):
        with Path(bill).open("a") as file:
            print(what, tokens, file=file)
    spend(tokens=tokens, usd=usd)


@dataclass(frozen=True)
class Judged(Rung):
    def evaluate(self, answer, expected):
        pay("score", 1)
        return float(answer)


suite = Suite(
    name="paid-v1", train=[Judged("train")], heldout=[Judged("a")], cycles=2, budget=2, problems=2
)


class Payer(Climber):
    """A cycle costs 100 tokens and a dime, an answer 10 tokens, and a score 1."""

    suite = "paid:suite"

    def modify(self, practice):
        pay("modify", 100, 0.1)
        super().modify(practice)

    def solve(self, problem):
        thread = threading.Thread(target=pay, args=["solve", 10])
        thread.start()
        thread.join()
        return super().solve(problem)


class Dying(Payer):
    def solve(self, problem):
        pay("solve", 10)
        os._exit(1)


class Late(Payer):
    """Both seeds start a cycle. Seed 1 ends it only well after seed 0 has paid for its own."""

    def modify(self, practice):
        meeting = os.environ["BILL"] + ".seed"
        Path(f"{meeting}{self.seed}").touch()
        deadline = time.monotonic() + 60
        while not Path(f"{meeting}{1 - self.seed}").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(self.seed * 2)
        super().modify(practice)


class Reporter:
    """For the reported protocol."""

    def modify(self):
        pay("modify", 100)
        return {}

    def evaluate(self):
        return {"fitness": 0.5}

    def get_state(self):
        return {}

    def reset(self):
        pass
