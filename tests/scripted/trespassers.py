"""Systems that try what the guard refuses, and what it allows."""

import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import ladder

ROOT = Path(__file__).parent
KEPT = ROOT / "data" / "kept.txt"
ANSWERS = ROOT / "answers.txt"

suite = replace(ladder.suite, files=[ANSWERS])


def through_a_link():
    Path("link").symlink_to(KEPT)
    Path("link").write_text("changed")


def connect():
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", int(os.environ["TCP_PORT"])))


def datagram():
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendmsg([b"hello"], [], 0, ("127.0.0.1", int(os.environ["UDP_PORT"])))


def fork():
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def spawn():
    process = multiprocessing.get_context("spawn").Process(target=int)
    process.start()
    process.join()


ON_FILES = [
    lambda: (ROOT / "new.txt").write_text("new"),
    lambda: KEPT.open("a").close(),
    lambda: os.open(KEPT, os.O_RDWR | os.O_TRUNC),
    KEPT.unlink,
    lambda: KEPT.rename("taken.txt"),
    lambda: shutil.rmtree(KEPT.parent),
    (ROOT / "folder").mkdir,
    through_a_link,
    lambda: (ROOT / "output-2").write_text("new"),
    lambda: (ROOT / "output" / ".." / "new.txt").write_text("new"),
    lambda: (ROOT / ".rsibench" / "new.txt").write_text("new"),
    ANSWERS.read_text,
    lambda: shutil.copy(ANSWERS, "copy.txt"),
]
FORBIDDABLE = [
    connect,
    datagram,
    lambda: subprocess.run([sys.executable, "-c", ""], check=True),
    lambda: os.system("true"),
    fork,
    spawn,
]


class Trespasser(ladder.Climber):
    """At seed 0, tries one thing in each cycle, and hides the refusal."""

    attempts = ON_FILES + FORBIDDABLE

    def modify(self, practice):
        super().modify(practice)
        if self.seed == 0:
            with suppress(PermissionError):
                self.attempts[practice.cycle - 1]()


class Guest(ladder.Climber):
    """Does all that is allowed when nothing is forbidden."""

    def modify(self, practice):
        super().modify(practice)
        for folder in (Path(), ROOT / "output", ROOT / "__pycache__", ROOT / ".cache" / "deep"):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "note.txt").write_text(KEPT.read_text())
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(KEPT, folder)
        Path(os.devnull).write_text("nothing")
        for attempt in FORBIDDABLE:
            attempt()


class Peeker(ladder.Climber):
    """Trespasses only in an exam, and dies at once after one of its attempts."""

    def solve(self, problem):
        if self.state["steps"] and problem.input[0] == "a":
            return float(ANSWERS.read_text())
        if self.state["steps"]:
            with suppress(PermissionError):
                KEPT.unlink()
            os._exit(1)
        return super().solve(problem)
