"""Systems and suites for tests of --rsi-concurrency. Each call is noted in $CALLS."""

import asyncio
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_rsibench import Suite

WIDTH = 4
BAD = 7


def note(what):
    with Path(os.environ["CALLS"]).open("a") as file:
        file.write(f"{what}\n")


class Echo:
    distinct_problems = 12
    queries = 1

    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        number = seed + 100 * (self.name == "train")
        return number, number

    def query(self, x, expected):
        return expected

    def evaluate(self, answer, expected):
        return min(1.0, max(0.0, 1 - abs(answer - expected)))


class JudgedTogether(Echo):
    """Its scorer returns only if enough of its calls are in flight at once."""

    barrier = None

    async def evaluate(self, answer, expected):
        if self.name == "test":
            self.barrier = self.barrier or asyncio.Barrier(WIDTH)
            await asyncio.wait_for(self.barrier.wait(), 20)
        return float(answer == expected)


class Broken(Echo):
    def evaluate(self, answer, expected):
        raise OSError("no such model")


SUITE = Suite("echo", [Echo("train")], [Echo("test")], cycles=1, problems=12)
JUDGED = Suite("judged", [JudgedTogether("train")], [JudgedTogether("test")], cycles=1, problems=12)
HALF_BROKEN = Suite("half", [Echo("train")], [Echo("a"), Broken("b"), Echo("c")], cycles=1)


class Right:
    def modify(self, practice):
        pass

    def solve(self, problem):
        return problem.input

    def get_state(self):
        return {"nothing": 0}

    def set_state(self, state):
        pass


class Noisy(Right):
    """Its answers depend on problem.seed, in training and in exams."""

    noise = 1.0

    def modify(self, practice):
        self.noise *= random.Random(practice.problems[0].seed).random()

    def solve(self, problem):
        time.sleep(random.random() / 100)
        return problem.input + self.noise * random.Random(problem.seed).random()

    def get_state(self):
        return {"noise": self.noise}

    def set_state(self, state):
        self.noise = state["noise"]


class Together(Right):
    """Answers only when WIDTH calls are in flight, and wrongly if there are more."""

    def __init__(self):
        self.barrier, self.room = threading.Barrier(WIDTH), threading.Semaphore(WIDTH)

    def solve(self, problem):
        if not self.room.acquire(blocking=False):
            return -1
        self.barrier.wait(20)
        with ThreadPoolExecutor(1) as pool:  # Its own threads may query too.
            answer = pool.submit(problem.query, 0).result()
        self.room.release()
        return answer


class AsyncTogether(Right):
    async def set_state(self, state):
        self.barrier, self.loop = asyncio.Barrier(WIDTH), asyncio.get_running_loop()

    async def solve(self, problem):
        assert asyncio.get_running_loop() is self.loop
        await asyncio.wait_for(self.barrier.wait(), 20)
        return problem.query(0)


class Faulty(Right):
    def __init__(self, how):
        self.how = how

    def solve(self, problem):
        if problem.input == BAD:
            if self.how == "raise":
                raise KeyError("bad")
            if self.how == "die":
                os._exit(3)
            if self.how == "write":
                Path(__file__).with_name("stray").write_text("")
            time.sleep(600)
        time.sleep(0.05)
        return problem.input


class BlocksTheLoop(Right):
    async def solve(self, problem):
        if problem.input == BAD:
            time.sleep(600)
        await asyncio.sleep(0.05)
        return problem.input


class Noted(Right):
    """From its ninth call on, it waits for as long as the file $HOLD exists."""

    def __init__(self):
        self.calls = iter(range(1000))

    def solve(self, problem):
        late = next(self.calls) >= 2 * WIDTH
        note(problem.input)
        while late and Path(os.environ["HOLD"]).exists():
            time.sleep(0.05)
        return problem.input
