"""Systems that leave processes behind, and note each in the folder that $LEDGER names."""

import ctypes
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import ladder
import psutil

LEDGER = Path(os.environ["LEDGER"])

with (LEDGER / "imports").open("a") as imports:
    imports.write(f"{os.getpid()}\n")
time.sleep(float(os.environ.get("IMPORT_SECONDS", "0")))


def note(role, pid):
    with (LEDGER / "processes").open("a") as processes:
        processes.write(f"{role} {pid} {psutil.Process(pid).create_time()}\n")


def linger(role, leaves_session, orphaned):
    """Fork a process that keeps every descriptor open, the line to the job included."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        if leaves_session:
            os.setsid()
        if orphaned and os.fork():
            os._exit(0)
        note(role, os.getpid())
        os.write(writing, b".")
        time.sleep(120)
        os._exit(0)
    os.read(reading, 1)


def breed():
    system = psutil.Process()
    note("system", system.pid)
    note("nursery", system.ppid())
    note("job", system.parent().ppid())
    note("program", subprocess.Popen(["sleep", "120"]).pid)
    linger("grandchild", leaves_session=False, orphaned=True)
    linger("leader", leaves_session=True, orphaned=False)
    linger("daemon", leaves_session=True, orphaned=True)


class Breeder(ladder.Climber):
    """Breeds in each cycle and in its last exam, and dies in the first cycle."""

    def modify(self, practice):
        super().modify(practice)
        breed()
        if practice.cycle == 1:
            os._exit(1)

    def solve(self, problem):
        if self.state["steps"]:
            breed()
        return super().solve(problem)


class Stuck(ladder.Climber):
    def modify(self, practice):
        breed()
        (LEDGER / "stuck").touch()
        time.sleep(120)


class NativeHang(ladder.Rung):
    def evaluate(self, answer, expected):
        (LEDGER / "stuck").touch()
        ctypes.PyDLL(None).sleep(120)  # It keeps the interpreter's lock, as a regex does.


class StuckInTheSuite(ladder.Climber):
    suite = replace(ladder.suite, train=[NativeHang("train")])

    def solve(self, problem):
        raise RuntimeError("Only training is to reach the scorer.")

    def modify(self, practice):
        breed()
        practice.score(practice.problems[0], 0.5)


class Quiet(ladder.Climber):
    """Notes the process of every trial and exam."""

    def __init__(self, seed):
        super().__init__(seed)
        note("system", os.getpid())
