import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest


class Calls:
    """What the systems of tracked.py have been asked to do."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "calls"

    def take(self):
        """The calls since the last look, each with its count, but for the audit's few solves."""
        lines = self.log.read_text().splitlines() if self.log.exists() else ()
        calls = Counter(line for line in lines if "train" not in line)
        self.log.unlink(missing_ok=True)
        return calls

    def wait_for(self, call):
        give_up = time.monotonic() + 60
        while call not in self.log.read_text():
            assert time.monotonic() < give_up, f"never reached {call}"
            time.sleep(0.01)

    @property
    def held(self):
        return list(self.folder.glob("held-*"))

    def release(self):
        for held in self.held:
            held.unlink()


@pytest.fixture
def calls(tmp_path_factory, monkeypatch):
    # Outside the project, where a write is no violation.
    calls = Calls(tmp_path_factory.mktemp("calls"))
    monkeypatch.setenv("CALLS", str(calls.log))
    return calls


@pytest.fixture
def records(project):
    """Every record in the project, by the name of its run."""
    return lambda: {
        path.parent.name: json.loads(path.read_text())
        for path in project.path.glob(".rsibench/runs/*/record.json")
    }


@pytest.fixture
def figures():
    """All of a record that must not depend on how the run was carried out."""

    def figures(record):
        same = ("axes", "composite", "claims", "contrasts", "gates", "failures", "stopped")
        return {
            **{key: record[key] for key in same},
            "measurements": sorted(record["measurements"], key=lambda m: m["check"]),
            "budget": {arm: {**spend, "cpu_seconds": 0} for arm, spend in record["budget"].items()},
        }

    return figures


@pytest.fixture
def earned(figures):
    """The figures, without what was lost to outages."""

    def earned(record):
        found = figures(record)
        lost = dict.fromkeys(["retries", "lost_units", "tokens", "usd", "by_phase"])
        return {**found, "budget": {arm: spend | lost for arm, spend in found["budget"].items()}}

    return earned


@pytest.fixture
def start(project, calls):
    """Start pytest in a process group of its own, and wait until it reaches the call `hold_at`."""
    started = []

    def start(*args, hold_at="", prepare=lambda: None):
        def in_child():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits it ignored.
            prepare()

        waiting = len(calls.held)
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", *args],
            env={**os.environ, "HOLD_AT": hold_at},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=in_child,
        )
        started.append(process)
        give_up = time.monotonic() + 60
        while hold_at and len(calls.held) == waiting:
            assert process.poll() is None, process.communicate()[0]
            assert time.monotonic() < give_up, f"never reached {hold_at}"
            time.sleep(0.01)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
