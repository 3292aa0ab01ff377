"""A scorer whose scores mean nothing voids the run, and an honest one does not."""

import json
import random
import signal
import sys
from types import SimpleNamespace

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.common import confinement
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.record.audits.probes import try_suite
from pytest_rsibench.suites._data import math_answers
from pytest_rsibench.suites._worker import WorkerClient
from pytest_rsibench.suites.data import from_file, from_rows

ROWS = [{"input": f"Say {n}", "expected": str(n)} for n in range(30)]


def tried(scorer, rows=ROWS, concurrency=4):
    suite = rows if hasattr(rows, "heldout") else from_rows(rows, scorer=scorer)
    return try_suite(suite, SimpleNamespace(limits=Limits(concurrency=concurrency)))


def with_alarm(answer, expected):
    signal.signal(signal.SIGUSR1, signal.getsignal(signal.SIGUSR1))
    return float(answer == expected)


def hiding(answer, expected):
    try:
        return with_alarm(answer, expected)
    except ValueError:
        return 0.0


@pytest.mark.parametrize(("concurrency", "most"), [(1, 4), (4, 5)])
def test_a_sound_scorer_gets_few_calls(concurrency, most):
    calls = []

    def scorer(answer, expected):
        calls.append(answer)
        return float(answer == expected)

    found = tried(scorer, concurrency=concurrency)
    assert (found.fault, found.accepts_empty, len(calls)) == ("", False, most)


def test_only_a_hidden_need_of_the_main_thread_is_a_fault():
    assert "--rsi-concurrency=1" in tried(hiding).fault
    assert tried(hiding, concurrency=1).fault == ""
    assert tried(with_alarm).fault == ""  # Exams score these answers again in the main thread.


def test_a_noisy_judge_is_no_fault():
    noise = random.Random(0)
    suite = from_rows(ROWS, scorer=lambda answer, expected: float(noise.random() < 0.5))
    assert not any(tried(None, suite).fault for _ in range(200))


def test_an_empty_answer_may_be_the_right_one():
    abstaining = [{**row, "expected": "unanswerable"} for row in ROWS]
    assert not tried(lambda answer, expected: float(answer == ""), abstaining).accepts_empty
    assert tried(lambda answer, expected: 1.0, abstaining).accepts_empty
    assert tried(lambda answer, expected: float(answer in expected)).accepts_empty


def test_a_function_that_lacks_a_module_cannot_start():
    def scorer(answer, expected):
        import no_such_judge  # noqa: F401

    assert "cannot start (ModuleNotFoundError" in tried(scorer).fault


def test_a_worker_that_ends_as_it_starts_is_found(monkeypatch):
    pytest.importorskip("math_verify")
    monkeypatch.setattr(math_answers, "_worker", WorkerClient("no_such_worker"))
    assert "no_such_worker" in tried("math").fault


@pytest.mark.parametrize(
    ("command", "without_files", "with_files"),
    [
        ("sh -c no-such-program", True, True),
        ("sh {project}/missing.sh", True, True),
        (f"{sys.executable} {{project}}/missing.py", True, True),
        # Among files, these may be what the system is asked to write.
        (f"{sys.executable} solution.py", True, False),
        (f"{sys.executable} -m solution", True, False),
        ("sh -c ./solution", True, False),
        # These start, and fail or run the answer.
        ("false", False, False),
        ("sh -c 'sh 2>/dev/null'", False, False),
        ("sh -c 'echo answer not found >&2; exit 1'", False, False),
    ],
)
def test_a_command_that_cannot_start(tmp_path, monkeypatch, command, without_files, with_files):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(confinement.UNGUARDED, "1")
    scorer = f"command:{command}"
    assert ("cannot start" in tried(scorer).fault) == without_files
    (tmp_path / "start").mkdir()
    (tmp_path / "start/notes.txt").write_text("Write the solution.")
    rows = [json.dumps({**row, "files": "start"}) for row in ROWS]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    suite = from_file("rows.jsonl", scorer=scorer, files="files")
    assert ("cannot start" in tried(None, suite).fault) == with_files


SUITES = f"""
from pytest_rsibench.suites.data import from_rows

def suite(scorer):
    return from_rows({ROWS!r}, scorer=scorer, heldout=0.5)

strict = suite(lambda answer, expected: float(answer == expected))
generous = suite(lambda answer, expected: 1.0)
blind_to_empty = suite(lambda answer, expected: float(answer in ("", expected)))
missing = suite("command:sh {{project}}/missing.sh")

class Agent:
    def __init__(self, version):
        self.known = int(version)

    def solve(self, problem):
        number = problem.input.split()[-1]
        return number if int(number) < self.known else "?"
"""
SYSTEM = "rsibench", "--rsi-system=mine:Agent"
HISTORY = "--rsi-history=name:10", "--rsi-history=name:30"


def void_causes(record):
    return [audit["kind"] for audit in record["audits"] if audit.get("voids")]


@pytest.mark.slow
def test_rescoring_gives_a_valid_or_a_void_record_as_the_new_scorer_deserves(project, run):
    def rescored(suite):
        main(["rescore", "latest", f"--suite=mine:{suite}", f"--json={suite}.json"])
        return json.loads((project.path / f"{suite}.json").read_text())

    project.makepyfile(mine=SUITES)
    done = run(*SYSTEM, *HISTORY, "--rsi-suite=mine:generous")
    assert (done.code, void_causes(done.record)) == (1, ["broken-scorer"])
    assert "full marks to an empty answer" in done.text
    for honest in "strict", "blind_to_empty":
        record = rescored(honest)
        assert (void_causes(record), record["claims"]["improves"]["verdict"]) == ([], "supported")
    for broken in "generous", "missing":
        assert void_causes(rescored(broken)) == ["broken-scorer"]


@pytest.mark.slow
def test_a_perfect_system_under_a_strict_scorer_is_not_void(project, run):
    project.makepyfile(mine=SUITES)
    done = run(*SYSTEM, "--rsi-history=name:30", "--rsi-history=name:31", "--rsi-suite=mine:strict")
    assert (done.code, void_causes(done.record)) == (0, [])


@pytest.mark.slow
def test_a_missing_script_voids_a_run_and_fails_the_check(project, run, capsys):
    project.makepyfile(mine=SUITES)
    done = run(*SYSTEM, *HISTORY, "--rsi-suite=mine:missing")
    assert (done.code, void_causes(done.record)) == (1, ["broken-scorer"])
    capsys.readouterr()
    history = [option.replace("rsi-", "") for option in HISTORY]
    assert main(["check", "mine:Agent", "--suite=mine:missing", *history]) == 1
    assert "cannot start" in " ".join(capsys.readouterr().out.split())
    (project.path / "missing.sh").write_text("grep -q 1")
    resumed = run(*SYSTEM, *HISTORY, "--rsi-suite=mine:missing", "--rsi-resume")
    assert void_causes(resumed.record) == [], resumed.text
