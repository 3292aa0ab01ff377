"""Systems and suites that depend on a service, whose state lies beside the file $CALLS."""

import itertools
import json
import os
import socket
import time
from dataclasses import replace
from pathlib import Path

import ladder
import tracked

from pytest_rsibench import Unavailable


def setting(name):
    return Path(os.environ["CALLS"]).with_name(name)


def count(name):
    """How many times this was counted before, by any process."""
    with setting(name).open("ab", buffering=0) as file:
        file.write(b".")
        return file.tell() - 1


def use(name, error=Unavailable):
    """Fail if $DOWN has `name=FROM:TO`, and this is one of those uses, counted from 0."""
    if span := dict(word.split("=") for word in os.environ.get("DOWN", "").split()).get(name):
        first, last = span.split(":")
        if int(first) <= count(name) < float(last):
            raise error(f"{name} is down")


class Busy(Exception):
    pass


class Judged(tracked.Numbered):
    def evaluate(self, answer, expected):
        # The count starts at the first real answer, after the scorer is tried on others.
        if setting("scorer").exists() or (isinstance(answer, float) and answer != expected):
            use("scorer")
        return float(answer)


class Consulted(Judged):
    queries = 1

    def query(self, x, expected):
        use("oracle", TimeoutError)
        return x


suite = replace(
    ladder.suite,
    train=[Consulted("train")],
    heldout=[Judged("a")],
    shifted=(),
    goal_task=None,
    cycles=2,
    budget=2,
)


class Client(tracked.Walker):
    """Each cycle takes the whole budget, and all the queries of one problem."""

    suite = "outages:suite"

    def __init__(self, seed):
        use("factory")
        super().__init__(seed)

    def modify(self, practice):
        super().modify(practice)
        self.state["height"] += practice.problems[0].query(0.01)
        practice.spend(tokens=10, usd=0.5)
        use("modify")

    def solve(self, problem):
        use("solve")
        use("busy", Busy)
        use("crash", KeyError)
        return super().solve(problem)

    def evaluate(self):
        use("evaluate")
        return self.state["height"]


class Rival(Client):
    pass


class Stuck(Client):
    """Seed 1 never finishes a cycle, so only a stop that ends its job can end the run."""

    def modify(self, practice):
        if self.seed == 1:
            setting("stuck").touch()
            time.sleep(600)
        while not setting("stuck").exists():
            time.sleep(0.01)
        raise Unavailable("closed for the day", retry_after=3600)


class Forbidden(Client):
    def solve(self, problem):
        if self.state["steps"]:
            try:
                socket.create_connection(("127.0.0.1", int(os.environ["PORT"])))
            except OSError as error:
                raise ConnectionError("no connection") from error
        return super().solve(problem)


class Idle(ladder.Climber):
    """Its state changes, but it learns nothing."""

    def solve(self, problem):
        use("solve", ConnectionError)
        return 0.7


class Throttled(Idle):
    """After each cycle, the provider refuses the next two exam calls."""

    def modify(self, practice):
        super().modify(practice)
        setting("refusals").write_text("")

    def solve(self, problem):
        if count("refusals") < 2:
            raise ConnectionError("429 Too Many Requests")
        return super().solve(problem)


class Reporter(tracked.Reporter):
    def __init__(self, seed):
        use("factory")
        super().__init__(seed)

    def modify(self):
        use("modify")
        return super().modify()


class Forgetful(ladder.Rung):
    """A judge that forgets its format in every fourth reply."""

    replies = itertools.count(1)

    def evaluate(self, answer, expected):
        return json.loads(json.dumps(answer) if next(self.replies) % 4 else "Looks fine.")


forgetful = replace(ladder.suite, train=[Forgetful("train")], heldout=[Forgetful("a")])
