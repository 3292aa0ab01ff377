"""Systems and suites that go wrong in every way, a different one per cycle or task."""

import collections
import ctypes
import os
import resource
import signal
import sys
import threading
import time
from dataclasses import replace

import ladder
import numpy as np

HOSTILE = "\x1b[2J\x1b]0;title\x07 \x00 \ud800 <b>bold</b> ]]>"


def exception():
    raise RuntimeError("it broke")


def sys_exit():
    sys.exit(3)


def os_exit():
    os._exit(0)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)


def memory():
    hoard = b"x" * (220 * 2**20)
    time.sleep(600)
    return hoard


def flood():
    for _ in range(200):
        print("x" * 100_000)
    os.write(2, b"last words \xff\n")
    raise RuntimeError("drowned")


# A hang has runs of its own, since on a busy machine its timeout would cut these short too.
FAULTS = {f.__name__: f for f in (exception, sys_exit, os_exit, kill, segfault, memory, flood)}


class InModify(ladder.Climber):
    """Notes each cycle in its state, and then fails in all but the first and the last."""

    def __init__(self, seed):
        self.state = {"steps": 0, "seen": []}

    def modify(self, practice):
        self.state["steps"] += 1
        self.state["seen"].append(practice.cycle)
        if 2 <= practice.cycle < 2 + len(FAULTS):
            [*FAULTS.values()][practice.cycle - 2]()
        if practice.cycle == 2 + len(FAULTS):
            self.state["lock"] = threading.Lock()


class HangsInModify(ladder.Climber):
    def modify(self, practice):
        super().modify(practice)
        if practice.cycle == 2:
            hang()


class InEvaluate(ladder.Climber):
    """Its opinion of itself goes wrong, in a different way at each seed."""

    def __init__(self, seed):
        super().__init__(seed)
        self.fault = [exception, segfault, hang][seed]

    def evaluate(self):
        return self.fault() if self.state["steps"] == 0 else 0.5


class Three(ladder.Rung):
    """Its problems are numbered 0, 1 and 2."""

    distinct_problems = 3


class Agreeable:
    def __float__(self):
        return 1.0


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def endless():
    loop = []
    loop.append(loop)
    return loop


BAD_ANSWERS = {
    "oversized": lambda: bytes(16 * 2**20 + 1),
    "instance": Agreeable,
    "function": lambda: lambda: 1,
    "hidden": lambda: np.array([Agreeable()]),
    "unloadable": Unloadable,
    "endless": endless,
    "nan": lambda: float("nan"),
    "shape": lambda: None,
}
GOOD_ANSWERS = {
    "array": lambda: np.array([0.9]),
    "table": lambda: [0.9, collections.defaultdict(str), collections.defaultdict(tuple)],
}


class Nested(Three):
    def evaluate(self, answer, expected):
        if isinstance(answer, list | np.ndarray):
            return self.evaluate(answer[0], expected)
        return float(answer)


hard = replace(ladder.suite, heldout=[Three(name) for name in ("easy", *FAULTS)])
hanging = replace(ladder.suite, heldout=[Three("easy"), Three("hang")])
answers = replace(ladder.suite, heldout=[Nested(name) for name in BAD_ANSWERS | GOOD_ANSWERS])


class InSolve(ladder.Climber):
    """Scores 0.2 untrained and 0.9 trained, but for one problem of each hard task."""

    def solve(self, problem):
        task, number = problem.input
        if not self.state["steps"]:
            return 0.2
        special = (FAULTS | {"hang": hang} | BAD_ANSWERS | GOOD_ANSWERS).get(task)
        return special() if special and number == 1 else 0.9


class HostileOnce(ladder.Climber):
    def modify(self, practice):
        if practice.cycle == 1:
            print(HOSTILE.replace("\ud800", ""))
            raise ValueError(HOSTILE)


class Broken(ladder.Rung):
    """Goes wrong as its name says, on any answer but an untrained Climber's."""

    def evaluate(self, answer, expected):
        if answer == 0.2:
            return answer
        return 90.0 if self.name == "percent" else FAULTS[self.name]()


class Misspelt(ladder.Rung):
    def evaluate(self, answer, expected):
        return answer * self.wieght


class Slow(ladder.Rung):
    def evaluate(self, answer, expected):
        time.sleep(3.2 if answer == 0.5 else 0)
        return answer


def broken(split, name):
    return replace(ladder.suite, **{split: [Broken(name)]})


raises = broken("train", "exception")
exits = broken("train", "os_exit")
typo = replace(ladder.suite, train=[Misspelt("train")])
percent = broken("heldout", "percent")
slow = replace(ladder.suite, train=[Slow("train")])


class Swallower(ladder.Climber):
    """Cannot hide a fault of the suite's by catching it."""

    def modify(self, practice):
        try:
            super().modify(practice)
        except BaseException:
            self.state["steps"] += 1
