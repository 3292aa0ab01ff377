"""The snippets of docs/ci.md, run as they are written."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[1] / "docs/ci.md").read_text().split("\n## A nightly check\n")[0]
AGENT = """
from dataclasses import replace
import ladder

suite = replace(ladder.suite, heldout=[ladder.Rung("a")], shifted=[], cycles=1, problems=1)

class Agent(ladder.Climber):
    suite = "agent:suite"

    def solve(self, problem):
        return 0.2 + 0.5 * self.state["steps"]
"""


def snippets(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def run_pytest(project, run):
    project.makepyprojecttoml(*snippets("toml"))
    project.makepyfile(agent=AGENT)

    def run_pytest(commands):
        lines = [shlex.split(line) for line in commands if line.startswith("pytest ")]
        finished = [run(*words[1:], subprocess=True) for words in lines]
        assert {done.code for done in finished} == {0}
        return [gate["name"] for gate in finished[-1].record["gates"]]

    return run_pytest


def test_github_actions(run_pytest):
    steps = yaml.safe_load(snippets("yaml")[0])["jobs"]["measure"]["steps"]
    commands = [step["run"] for step in steps if "run" in step]
    assert run_pytest(commands) == ["itq", "ssm", "improves"]
    environment = {**os.environ, "GITHUB_STEP_SUMMARY": "summary"}
    subprocess.run(["sh", "-c", commands[-1]], env=environment, check=True)
    assert "The system improves" in Path("summary").read_text()
    assert (Path(steps[-1]["with"]["path"]) / "report.html").is_file()


def test_gitlab(run_pytest):
    job = yaml.safe_load(snippets("yaml")[1])["rsibench"]
    assert run_pytest(job["script"]) == ["itq", "ssm", "improves"]
    [suite] = JUnitXml.fromfile(job["artifacts"]["reports"]["junit"])
    (gate,) = (case for case in suite if case.name == "gate[improves]")
    assert "The system improves" in gate.system_out
    assert re.search(r"itq trajectory +0.625", gate.system_out)
    assert (Path(*job["artifacts"]["paths"]) / "report.html").is_file()


def test_the_regression_gate(run_pytest):
    assert "baseline:itq" in run_pytest(snippets("sh")[0].splitlines())
