"""Plants a secret of every kind, and searches everything that is printed or shared for them."""

import json
import re
from pathlib import Path

import pytest

import pytest_rsibench
from pytest_rsibench.cli import main
from pytest_rsibench.common import secrets
from pytest_rsibench.contract.errors import InputError

# Every part of a secret starts with ZQ, so that a piece of one is found too.
VARIABLE, IN_URL, FLAGGED = "ZQ1varZQ1varZQ1var", "ZQ2urlZQ2url", "ZQ3flagZQ3flag"
BARE, OF_CONTROL, OF_SUITE = "ZQ4bareZQ4bare", "ZQ5controlZQ5", "ZQ6suiteZQ6"
AGENT = """
import os

class Agent:
    def __init__(self, line="", version=""):
        self.words, self.version, self.note = line.split(), version, ""

    def get_state(self):
        return {"note": self.note}

    def set_state(self, state):
        self.note = state["note"]

    def modify(self, practice):
        self.note = self.leak()

    def leak(self):
        bare = [word for word in self.words if not word.startswith("--")]
        password = os.environ["DATABASE_URL"].split(":")[2].partition("@")[0]
        return " ".join([*bare, os.environ["MY_API_KEY"], password, str(self.version)])

    def solve(self, problem):
        question = problem.input
        print(self.leak())
        if int(question) % 5 == 0:
            raise RuntimeError("x" * 460 + repr(self.leak()))
        return question if self.note or "new" in str(self.version) else self.leak()
"""
SUITE = """
from pytest_rsibench.suites.data import from_rows

def make(line=""):
    return from_rows([{"input": str(n), "expected": str(n)} for n in range(40)])
"""
OWN_CHECK = """
import os

def test_own(rsi_seed):
    print(os.environ["MY_API_KEY"])
    assert not os.environ["MY_API_KEY"], "x" * 70 + os.environ["DATABASE_URL"]
"""
HOOK = """
import json, pathlib

def pytest_rsi_report(config, record):
    pathlib.Path("out/hook.json").write_text(json.dumps(record))

def pytest_runtest_logreport():
    for path in pathlib.Path(".rsibench/runs").glob("*/started.json"):
        pathlib.Path("out/started.json").write_bytes(path.read_bytes())
"""
SYSTEM = f'agent:Agent(line="--max-tokens 100 --api-key {FLAGGED} {BARE}")'
CONTROL = f'agent:Agent(line="--token={OF_CONTROL}")'
ON = f'sums:make(line="--password {OF_SUITE}")'
SIZES = {"seeds": 2, "cycles": 1, "axes": "none"}
ARGUMENTS = (
    *("rsibench", f"--rsi-system={SYSTEM}", f"--rsi-suite={ON}", f"--rsi-control={CONTROL}"),
    *(f"--rsi-{name}={value}" for name, value in SIZES.items()),
)


@pytest.fixture(autouse=True)
def planted(project, monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())
    monkeypatch.setenv("MY_API_KEY", VARIABLE)
    monkeypatch.setenv("OTHER_TOKEN", BARE)
    monkeypatch.setenv("DATABASE_URL", f"postgres://user:{IN_URL}@db.invalid/x")
    project.makepyfile(agent=AGENT, sums=SUITE)
    project.mkdir("out")


@pytest.fixture
def command(capsys):
    def command(*words, code=0):
        secrets._remembered.clear()  # As in a new process.
        capsys.readouterr()
        found = main(words)
        printed = "".join(capsys.readouterr())
        assert found == code, printed
        assert_clean(printed, words)
        return printed

    return command


def assert_clean(text, where):
    assert not re.findall(r".{0,60}ZQ.{0,20}", text), where


def assert_files_clean():
    paths = [*Path("out").rglob("*.*"), *Path(".rsibench/runs").glob("*/record.json")]
    for path in paths:
        assert_clean(path.read_text(), path)


def test_no_output_of_a_trained_system_has_a_secret(project, run, command, monkeypatch):
    project.makeconftest(HOOK)
    project.makepyfile(test_own=OWN_CHECK)
    outputs = ["--rsi-json=out/r.json", "--rsi-markdown=out/r.md", "--junitxml=out/r.xml"]
    done = run(*ARGUMENTS, "test_own.py", "-v", *outputs, "--rsi-html=out/r.html", "--rsi-details")
    assert_clean(done.text, "the terminal")
    assert "test_own[seed000] FAILED" in done.text
    masked = 'agent:Agent(line="--max-tokens 100 --api-key [secret] [secret]")'
    assert done.record["system"] == masked
    assert done.record["failures"]
    assert Path("out/started.json").exists()

    assert "+100 [secret] [secret] [secret] [secret]" in command("show", "latest", "--output")
    command("export", "latest", "--problems=out/p.csv", "--curves=out/c.jsonl")
    command("export", "latest", "--problems=out/p.jsonl", "--curves=out/c.csv")
    command("report", "latest", "--details", "--html=out/again.html", "--junit=out/again.xml")
    tables = [f"--{kind}=out/league.{kind}" for kind in ("markdown", "latex", "csv")]
    command("compare", "latest", "out/r.json", *tables, "--svg=out/figures")
    command("verify", "latest")
    assert "leaves out the secret" in command("verify", "latest", "--rerun", code=2)
    assert_clean(run(*ARGUMENTS, "--rsi-cycles=2", "--rsi-resume").text, "a refusal")

    planned = run(*ARGUMENTS, "--rsi-plan")
    assert "At the rates of the run" in planned.text
    assert_clean(planned.text, "the plan")
    resumed = run(*ARGUMENTS, "--rsi-resume")
    assert resumed.record["provenance"]["run"] == done.record["provenance"]["run"]
    assert resumed.record["budget"].keys() == done.record["budget"].keys()

    # The run's folder shows what was masked in a reference, even without the variable.
    monkeypatch.delenv("OTHER_TOKEN")
    command("show", "latest")
    command("rescore", "latest", f"--suite={ON}", "--json=out/rescored.json")
    rescored = json.loads(Path("out/rescored.json").read_text())
    assert len(rescored["contrasts"]) == 2
    assert rescored["contrasts"] == resumed.record["contrasts"]
    assert_files_clean()


def test_a_history_from_python(capsys):
    history = [f"name:https://me:{OF_CONTROL}@{age}.invalid" for age in ("old", "new")]
    result = pytest_rsibench.run(SYSTEM, suite=ON, history=history, json="out/history.json")
    league = pytest_rsibench.compare({SYSTEM: result, "other": "out/history.json"})
    assert any("[secret]" in str(row["answer"]) for row in result.problems())
    shown = [result, result.record, result.problems(), league, league.rows, capsys.readouterr()]
    assert_clean(repr(shown), "run()")
    assert_files_clean()


def test_a_record_with_masked_references_is_a_baseline():
    options = {**SIZES, "suite": ON, "seeds": 3, "control": [CONTROL]}
    pytest_rsibench.run(SYSTEM, **options, json="out/first.json")
    result = pytest_rsibench.run(SYSTEM, **options, baseline="out/first.json")
    assert [gate["name"] for gate in result.record["gates"]] == ["baseline:score"]
    assert result.passed
    assert_files_clean()


def test_errors_and_check(run, command):
    for bad in (f"no{SYSTEM}", SYSTEM[:-2], f'agent:Agent(line=f("{"x" * 28}{VARIABLE * 4}"))'):
        done = run("rsibench", f"--rsi-system={bad}")
        assert done.code == 4
        assert_clean(done.text, bad)
    with pytest.raises(InputError, match="no module") as raised:
        pytest_rsibench.run(f"no{SYSTEM}")
    assert_clean(str(raised.value), "run()")
    twin = CONTROL.replace(OF_CONTROL, FLAGGED)
    assert "differ only in a secret" in run(*ARGUMENTS, f"--rsi-control={twin}").text
    assert "[secret]" in command("check", SYSTEM, f"--suite={ON}", code=1)


def test_report_masks_an_older_record(run, command, monkeypatch):
    record = run(*ARGUMENTS).record
    record["system"] = f'command(solve="{"x" * 40} --api-key {FLAGGED}")'
    record["failures"][0]["message"] = f"{'x' * 190}{FLAGGED} is wrong"
    Path("old.json").write_text(json.dumps(record))
    # A password that is also a word of the format must not damage the record.
    monkeypatch.setenv("DB_PASSWORD", "measured")
    assert "--api-key [secret]" in " ".join(command("report", "old.json").split())
    command("report", "old.json", "--markdown=out/old.md", "--json=out/old.json")
    assert json.loads(Path("out/old.json").read_text())["protocol"] == "measured"
    assert_files_clean()
