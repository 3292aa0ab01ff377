"""No process outlives the run, and imports are paid for once per job."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

SMALL = ("--rsi-seeds=1", "--rsi-axes=ssm", "--rsi-checkpoints=1", "--rsi-problems=1")
ROLES = {"job", "nursery", "system", "program", "grandchild", "leader", "daemon"}


class Ledger:
    """What the systems of breeders.py have noted."""

    def __init__(self, folder):
        self.folder = folder

    def rows(self, name):
        path = self.folder / name
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def living(self):
        found = {}
        for role, pid, created in self.rows("processes"):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(pid))
                # The id may have gone to another process since.
                if process.create_time() == float(created) and is_alive(process):
                    found[process] = role
        return found


@pytest.fixture
def ledger(tmp_path_factory, monkeypatch):
    ledger = Ledger(tmp_path_factory.mktemp("ledger"))
    monkeypatch.setenv("LEDGER", str(ledger.folder))
    yield ledger
    for process in ledger.living():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition):
    for _ in range(1500):
        if condition():
            return True
        time.sleep(0.02)
    return False


def test_no_process_outlives_a_run(run, ledger, portable):
    done = run("--rsi-system=breeders:Breeder", "--rsi-cycles=2", *SMALL)
    # The death is seen, though its children keep the connection open.
    assert [(f["cycle"], f["message"]) for f in done.record["failures"]] == [
        (1, "the process exited with status 1")
    ]
    assert done.score("ssm") == 0.5
    assert {role for role, *_ in ledger.rows("processes")} == ROLES
    assert eventually(lambda: not ledger.living()), ledger.living()


@pytest.mark.slow
@pytest.mark.parametrize("system", ["Stuck", "StuckInTheSuite"])
def test_no_process_outlives_a_killed_pytest(project, ledger, portable, system):
    command = [sys.executable, "-m", "pytest", f"--rsi-system=breeders:{system}", *SMALL]
    with subprocess.Popen(command, cwd=project.path, stdout=subprocess.DEVNULL) as process:
        try:
            assert eventually((ledger.folder / "stuck").exists)
            assert set(ledger.living().values()) == ROLES
            ours = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            assert eventually(lambda: not ledger.living()), ledger.living()
            assert eventually(lambda: not any(map(is_alive, ours)))
        finally:
            process.kill()


@pytest.mark.slow
def test_slow_imports_are_paid_once_if_forked_and_never_time_out(
    run, ledger, portable, monkeypatch
):
    monkeypatch.setenv("IMPORT_SECONDS", "2.1")
    done = run("--rsi-system=breeders:Quiet", "--rsi-cycles=1", "--rsi-timeout=2", *SMALL)
    assert done.record["failures"] == []
    assert done.score("ssm") == 1
    # The trial, two exams and a first look at the system.
    processes = len(ledger.rows("processes"))
    assert processes >= 4
    assert len(ledger.rows("imports")) == 1 + (processes if portable else 0)
