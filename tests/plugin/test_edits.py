"""An edit to the system's files voids the run that it falls in, and is refused by a resume."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest

pytestmark = [pytest.mark.usefixtures("calls"), pytest.mark.slow]

OPTIONS = ("--rsi-system=agent:Agent", "--rsi-seeds=1", "--rsi-axes=itq", "--rsi-cycles=2")
AGENT = """
import importlib, sqlite3
from pathlib import Path
from tracked import Walker, note

HERE = Path(__file__).parent
{imported}

class Agent(Walker):
    def solve(self, problem):
        {solving}
        return super().solve(problem)
"""
READS = "(HERE / 'prompt.txt').read_text()"


@pytest.fixture
def agent(project):
    def write(solving="pass", imported=""):
        (project.path / "agent.py").write_text(AGENT.format(solving=solving, imported=imported))
        (project.path / "prompt.txt").write_text("first")
        return project.path / "prompt.txt"

    return write


def voids(done):
    return [audit["kind"] for audit in done.record["audits"] if audit["voids"]]


def test_a_resume_refuses_a_change_to_what_a_solve_read(project, agent, run, calls):
    project.makepyfile(skill="")
    project.run("python", "-m", "compileall", "skill.py")
    with closing(sqlite3.connect(project.path / "facts.db")) as database:
        database.execute("create table facts (text)")
    (project.path / ".env").write_text("KEY=spent")
    agent(
        f"{READS}; (HERE / '.env').read_text(); importlib.import_module('skill'); "
        "sqlite3.connect(f'file:{HERE}/facts.db?mode=ro', uri=True).close()"
    )
    assert voids(run(*OPTIONS)) == []
    calls.take()
    before = {name: (project.path / name).read_bytes() for name in ("facts.db", "prompt.txt")}
    before["skill.py"] = b""
    for name, content in before.items():
        (project.path / name).write_bytes(content + b"\n")
    refused = run(*OPTIONS, "--rsi-resume")
    assert refused.code == 4
    assert "a file that the system uses changed (facts.db, prompt.txt, skill.py)" in refused.text
    for name, content in before.items():
        (project.path / name).write_bytes(content)
    (project.path / ".env").write_text("KEY=new")
    done = run(*OPTIONS, "--rsi-resume")
    assert (done.code, voids(done), calls.take()) == (0, [], {})


def test_a_project_that_has_moved_is_compared_with_its_own_files(
    project, agent, run, monkeypatch, tmp_path_factory
):
    agent(READS)
    run(*OPTIONS)
    moved = shutil.copytree(project.path, tmp_path_factory.mktemp("moved") / "project")
    (moved / "prompt.txt").write_text("second")
    monkeypatch.chdir(moved)
    assert "uses changed (prompt.txt)" in run(*OPTIONS, "--rsi-resume", subprocess=True).text


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_an_edit_voids_the_run_and_undoing_it_does_not_help(
    project, agent, start, run, calls, records, workers
):
    prompt = agent(f"{READS}; note('has read')")
    process = start(*OPTIONS, *workers, hold_at="has read")
    wait_for_hashes(project, "prompt.txt", 1)
    prompt.write_text("second")
    while process.poll() is None:
        calls.release()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=0.02)
    [record] = records().values()
    assert (process.returncode, record["provenance"]["system_changed"]) == (1, ["prompt.txt"])
    prompt.write_text("first")
    refused = run(*OPTIONS, "--rsi-resume")
    assert refused.code == 4
    assert "its system changed while it ran (prompt.txt)" in refused.text


def wait_for_hashes(project, name, count):
    give_up = time.monotonic() + 60
    [events] = project.path.glob(".rsibench/runs/*/events.jsonl")
    while True:
        hashes = re.findall(rf'{name}","sha256":"(\w+)', events.read_text())
        if len(set(hashes)) >= count:
            return
        assert time.monotonic() < give_up, f"{name} has had only {hashes}"
        time.sleep(0.01)


def test_an_edit_that_a_killed_run_has_read_is_remembered(project, agent, start, run, calls):
    prompt = agent(f"{READS}; note('has read')")
    process = start(*OPTIONS, hold_at="has read")
    wait_for_hashes(project, "prompt.txt", 1)
    prompt.write_text("second")
    calls.release()
    wait_for_hashes(project, "prompt.txt", 2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    prompt.write_text("first")
    assert "its system changed while it ran (prompt.txt)" in run(*OPTIONS, "--rsi-resume").text


@pytest.mark.parametrize("allowed", ["notes", "."])
def test_what_a_system_may_write_voids_nothing(project, agent, run, allowed):
    (project.path / ".cache").mkdir()
    (project.path / "notes").mkdir()
    for name in (".cache/replies", "notes/log", "notes/learned.py"):
        (project.path / name).write_text("")
    agent(
        "[(HERE / name).write_text((HERE / name).read_text() + '#') "
        "for name in ('.cache/replies', 'notes/log', 'notes/learned.py')]",
        imported="import notes.learned",
    )
    for resume in ((), ["--rsi-resume"]):
        done = run(*OPTIONS, f"--rsi-allow-write={allowed}", *resume)
        assert (done.code, done.record["provenance"]["system_changed"]) == (0, [])
    with (project.path / "agent.py").open("a") as file:
        file.write("# edited")
    refused = run(*OPTIONS, f"--rsi-allow-write={allowed}", "--rsi-resume")
    assert "the system's source changed (agent.py)" in refused.text


def test_a_file_that_is_read_at_import_is_in_the_systems_hash(agent, run, portable):
    # The module keeps a count of its imports, before there is a guard to refuse that.
    counts = (
        "with (HERE / 'count').open('a') as count: count.write('#')\n(HERE / 'count').read_text()"
    )
    prompt = agent(imported=f"{READS}\n{counts}")
    first = run(*OPTIONS)
    assert voids(first) == []
    prompt.write_text("second")
    assert "a file that the system uses changed (prompt.txt)" in run(*OPTIONS, "--rsi-resume").text
    hashes = [done.record["provenance"]["system_hash"] for done in (first, run(*OPTIONS))]
    assert hashes[0] != hashes[1]


def test_a_commands_files_are_its_source(project, run):
    (project.path / "bin").mkdir()
    files = {
        "rows.csv": "input,expected,split\na,yes,train\nb,yes,test\n",
        "bin/solve.py": "import helper\nprint('yes')",
        "bin/helper.py": "",
        "learn.sh": 'echo learned >> "$1"',
        "log": "",
    }
    for name, text in files.items():
        (project.path / name).write_text(text)
    options = (
        "--rsi-system=command(solve='env python -B {project}/bin/solve.py', "
        "learn='sh {project}/learn.sh {project}/log')",
        *("--rsi-suite=rows.csv", "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=none"),
        "--rsi-allow-write=log",
    )
    done = run(*options)
    assert (done.code, voids(done), (project.path / "log").read_text()) == (0, [], "learned\n")
    sources = set(done.record["provenance"]["sources"]["system"])
    assert sources == {"bin/solve.py", "bin/helper.py", "learn.sh"}
    assert run(*options, "--rsi-resume").code == 0
    for name in sources:
        (project.path / name).write_text("# edited")
    refused = run(*options, "--rsi-resume")
    assert refused.code == 4
    assert "uses changed (bin/helper.py, bin/solve.py, learn.sh)" in refused.text


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_version_may_keep_a_log_but_must_not_change(project, run, is_edited):
    for version in ("v1", "v2"):
        (project.path / version).mkdir()
        (project.path / version / "unread.txt").write_text(version)
    # A log that is opened at import is never refused. Another program stands for the user's editor.
    project.makepyfile(
        agent=f"""
        import subprocess
        from pathlib import Path

        LOG = (Path(__file__).parent / "v1" / "log").open("a")

        class Agent:
            suite = "ladder:suite"

            def __init__(self, version):
                self.version = version

            def solve(self, problem):
                print("solving", file=LOG, flush=True)
                if {is_edited} and self.version.name == "v2":
                    subprocess.run(["sh", "-c", "echo second > unread.txt"], cwd=self.version)
                return 0.5
        """
    )
    options = "--rsi-system=agent:Agent", "--rsi-history=v[12]"
    done = run(*options)
    assert done.record["provenance"]["system_changed"] == ["v2/unread.txt"] * is_edited
    assert voids(done) == ["system-edited"] * is_edited
