"""The commands of the nightly check in docs/ci.md, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

PAGE = (Path(__file__).parents[1] / "docs/ci.md").read_text().split("\n## A nightly check\n")[1]
AGENT = """
from dataclasses import replace
import ladder
from pytest_rsibench import spend

suite = replace(ladder.suite, heldout=[ladder.Rung("a")], shifted=[], cycles=1, problems=2)

class Agent(ladder.Climber):
    suite = "agent:suite"

    def solve(self, problem):
        spend(usd=0.125)
        return 0.2 + 0.5 * self.state["steps"]
"""


def snippet(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def application(project):
    project.makepyprojecttoml(snippet("toml"))
    project.makepyfile(agent=AGENT)


def test_the_plan_runs_nothing(run):
    done = run(*shlex.split(snippet("sh"))[1:])
    assert (done.code, done.record) == (0, None)


@pytest.mark.slow
def test_a_job_that_the_cap_stopped_resumes_and_stops_early():
    steps = yaml.safe_load(snippet("yaml"))["jobs"]["measure"]["steps"]
    (script,) = [step["run"] for step in steps if "env" in step]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def attempt(cap):
        environment = {**os.environ, "PATH": path, "MAX_USD": cap}
        code = subprocess.run(["bash", "-ec", script], env=environment).returncode
        return code, json.loads(Path("out/record.json").read_text())

    code, record = attempt("1")
    assert (code, record["stopped_by"]) == (1, "cap")
    code, record = attempt("5")
    assert (code, record["claims"]["improves"]["verdict"]) == (0, "supported")
    assert len(list(Path(".rsibench/runs").glob("*/run.json"))) == 1
    # Five seeds, two exams of two problems in each, and no solve paid for twice.
    solves = 5 * 2 * 2 + record["budget"]["frozen"]["calls"]["audit"]
    assert sum(arm["usd"] for arm in record["budget"].values()) == solves * 0.125
