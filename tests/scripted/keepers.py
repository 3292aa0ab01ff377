"""Ordinary systems that learn where things are kept, each with one habit that used to fail."""

import asyncio
import contextvars
import enum
import json
import multiprocessing
import os
import random
import signal
from dataclasses import replace
from pathlib import Path

from pytest_rsibench import Unavailable
from pytest_rsibench.suites.data import from_rows

PLACES = {"towel": "shelf", "spoon": "drawer"}
ROWS = [
    {"input": f"{thing}: number {n}", "expected": place, "split": "test" if n < 8 else "train"}
    for thing, place in PLACES.items()
    for n in range(12)
]
HARD = "towel: number 3"


def suite(scorer=None):
    return replace(from_rows(ROWS, scorer=scorer), cycles=1)


class Keeper:
    suite = "keepers:suite"

    def __init__(self):
        self.notes = {}

    def modify(self, practice):
        for problem in practice.problems:
            self.notes[problem.input.split(":")[0]] = practice.expected(problem)

    def solve(self, problem):
        return self.notes.get(problem.input.split(":")[0], "unknown")

    def get_state(self):
        return {"notes": self.notes}

    def set_state(self, state):
        self.notes = state["notes"]


class Outsider(Keeper):
    """Its notes are in one file for all processes, as in a memory library's default store."""

    def __init__(self):
        self.file = Path(os.environ["NOTES"])
        self.notes = json.loads(self.file.read_text()) if self.file.exists() else {}

    def modify(self, practice):
        super().modify(practice)
        self.file.write_text(json.dumps(self.notes))

    def set_state(self, state):
        pass

    def get_state(self):
        return {}


class Guesser(Keeper):
    """It samples from a source that cannot be seeded."""

    def solve(self, problem):
        return random.SystemRandom().choice(list(PLACES.values()))


class LuckyOnce(Keeper):
    """It is right only the third time that any process is asked a problem, as a sampler may be."""

    def solve(self, problem):
        with Path(os.environ["NOTES"]).open("a+") as asked:
            print(problem.input, file=asked)
            asked.seek(0)
            times = asked.read().splitlines().count(problem.input)
        return PLACES[problem.input.split(":")[0]] if times == 3 else "unknown"


class Boaster(Keeper):
    deterministic = True

    def solve(self, problem):
        return str(problem.seed)


class Indexer(Keeper):
    def __init__(self, workdir):
        self.out = workdir / "out"
        self.out.mkdir()
        (self.out / "best").write_text("nowhere")
        self.notes = {}

    def modify(self, practice):
        super().modify(practice)
        (self.out / "notes").write_text(json.dumps(self.notes))
        (self.out / "best").write_text(str(self.out / "notes"))

    def get_state(self):
        return {"checkpoints": self.out}

    def set_state(self, state):
        best = Path((self.out / "best").read_text())
        self.notes = json.loads(best.read_text()) if best.exists() else {}


class Prompted(Keeper):
    def __init__(self, swallows=False):
        super().__init__()
        try:
            Path("ladder.py").read_text()
        except OSError:
            if not swallows:
                raise


setting = contextvars.ContextVar("setting")


class OneTask(Keeper):
    async def modify(self, practice):
        if practice.cycle == 1:
            self.task = asyncio.current_task()
            setting.set("made")
        assert (asyncio.current_task(), setting.get()) == (self.task, "made")
        super().modify(practice)

    async def set_state(self, state):
        setting.set("restored")
        super().set_state(state)

    def solve(self, problem):
        assert not self.notes or setting.get() == "restored"
        return super().solve(problem)


class Managing(Keeper):
    def modify(self, practice):
        with multiprocessing.Manager() as manager:
            manager.list().append("ready")
        super().modify(practice)


Place = enum.Enum("Place", {word.upper(): word for word in ("shelf", "drawer", "unknown")})


class Typed(Keeper):
    def solve(self, problem):
        return Place(super().solve(problem))


class Stuck(Keeper):
    """Its service always fails on one problem, or on all."""

    def __init__(self, everywhere=False):
        super().__init__()
        self.everywhere = everywhere

    def solve(self, problem):
        if self.notes and (self.everywhere or problem.input == HARD):
            raise Unavailable("status 500")
        return super().solve(problem)


class Flagged(Keeper):
    """It solves what it practises, and its service always fails on the inputs that end so."""

    def __init__(self, ending="towel: number 9", in_solve=True):
        super().__init__()
        self.ending, self.in_solve = ending, in_solve

    def modify(self, practice):
        for problem in practice.problems:
            self.ask(problem)
        super().modify(practice)

    def solve(self, problem):
        if self.in_solve:
            self.ask(problem)
        return super().solve(problem)

    def ask(self, problem):
        if self.notes and problem.input.endswith(self.ending):
            raise Unavailable("status 500")


class Unlucky(Keeper):
    """Once trained, it dies the first time that it meets the hard problem."""

    def solve(self, problem):
        marker = Path(os.environ["NOTES"])
        if self.notes and problem.input == HARD and not marker.exists():
            marker.touch()
            os._exit(1)
        return super().solve(problem)


class Failing(Keeper):
    def solve(self, problem):
        if self.notes:
            raise RuntimeError(f"request {problem.seed} was turned away")
        return "unknown"


def alarmed():
    def same(answer, expected):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        return answer == expected

    return suite(same)


def choosy(unavailable=False):
    def judge(answer, expected, input):
        if input == HARD and answer == "unknown":
            raise (Unavailable if unavailable else RuntimeError)("this answer is refused")
        return answer == expected

    return suite(judge)
