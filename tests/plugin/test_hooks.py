import json
from xml.etree import ElementTree

import pytest

CONFTEST = """
import json
import os

from pytest_rsibench import Axis, Suite


class Half:
    def __init__(self, name):
        self.name = name

    def generate(self, seed):
        return (self.name, seed), 0.5

    def evaluate(self, answer, expected):
        return answer * expected


def note(kind, what):
    with open(f"{kind}.jsonl", "a") as file:
        print(json.dumps([os.environ.get("PYTEST_XDIST_WORKER"), what]), file=file)


def pytest_rsi_suites():
    return [Suite(name="halves", train=[Half("t")], heldout={Half(name) for name in "xyz"})]


def pytest_rsi_axes():
    return [Axis("thrift", title="economy", weight=3), "absent"]


def pytest_rsi_measurement(measurement):
    note("measurements", measurement.check)


def pytest_rsi_report(config, record):
    note("reports", record)
"""

CHECK = """
import pytest


@pytest.mark.rsi_axis("thrift")
def test_thrift(rsi_system, rsi_task, rsi_score):
    rsi_score(1 - rsi_system.spent / 10)
"""


def notes(project, kind):
    return [json.loads(line) for line in (project.path / f"{kind}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_hooks_contribute_and_then_hear_everything_once(project, run, monkeypatch, workers):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    # Each worker then has an order of its own for the set of tasks.
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    project.makeconftest(CONFTEST)
    project.makepyfile(test_mine=CHECK)
    done = run(
        *("--rsi-system=ladder:Climber", "--rsi-suite=halves", "--rsi-seeds=2", "--rsi-cycles=1"),
        *("--rsi-axes=itq,thrift,absent", "--rsi-min=composite=0", "--junitxml=j.xml", workers),
    )
    assert done.record["suite"] == "halves"
    assert done.score("itq") == pytest.approx(0.05 / 0.9)
    assert done.score("thrift") == pytest.approx(0.9)
    assert done.record["composite"]["score"] == pytest.approx(4 / (18 + 3 / 0.9))
    assert "thrift economy" in done.text

    # A declared axis with no test fails the composite's gate.
    assert done.code == 1
    done.result.assert_outcomes(passed=14, failed=1)
    assert "it lacks absent" in done.text
    junit = ElementTree.parse(project.path / "j.xml")
    assert junit.find(".//testcase[failure]").get("name") == "gate[composite]"
    assert float(junit.find(".//property[@name='rsi.thrift']").get("value")) == pytest.approx(0.9)

    checks = {measurement["check"] for measurement in done.record["measurements"]}
    assert len(checks) == 14
    assert sorted(notes(project, "measurements")) == [[None, check] for check in sorted(checks)]
    assert notes(project, "reports") == [[None, done.record]]
