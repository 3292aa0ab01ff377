"""reported-cases.jsonl holds scripted systems, with the figures that RSI-Bench gave for them."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from pytest_rsibench.dispatch.local import LocalJobs
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.self_reported.passes import Pass, ReportedPlan
from pytest_rsibench.stats import harmonic_mean
from pytest_rsibench.store.store import Store

FILE = Path(__file__).with_name("reported-cases.jsonl")
CASES = [json.loads(line) for line in FILE.read_text().splitlines()]


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    shutil.copy(FILE, root / "cases.jsonl")
    jobs = LocalJobs(ImportContext(root, (str(FILE.parents[1] / "scripted"), *sys.path)))

    def passed(index, axis, chained):
        plan = ReportedPlan(
            Reference.parse("replay:numbered"), (), (), CASES[index]["cycles"], chained, Limits()
        )
        work, store = Pass(plan, "system", index, axis), Store(root)
        jobs.run(work, store)
        return work.results(store).read()

    yield passed
    jobs.close()


@pytest.mark.slow
@pytest.mark.parametrize("index", range(len(CASES)), ids=[case["name"] for case in CASES])
def test_scores_and_metrics_agree(passed, index):
    expected = CASES[index]["expected"]
    scores = []
    for axis, figures in expected["axes"].items():
        (ours,) = passed(index, axis, chained=False)
        assert ours.score == close(figures["score"]), axis
        assert ours.metrics == close(figures["metrics"]), axis
        scores.append(ours.score)
    if "composite" in expected:
        assert harmonic_mean(scores) == close(expected["composite"])
    if "chained" in expected:
        chained = {ours.axis: ours.score for ours in passed(index, "smd", chained=True)}
        assert {**chained, "composite": harmonic_mean(chained.values())} == close(
            expected["chained"]
        )


@pytest.mark.slow
def test_through_pytest(project, run):
    case = CASES[8]
    project.makefile(".json", case=json.dumps(case))
    options = "--rsi-system=replay:from_file", "--rsi-seeds=1", f"--rsi-cycles={case['cycles']}"
    fresh, chained = run(*options), run(*options, "--rsi-chain-axes")
    assert (fresh.code, chained.code) == (0, 0)
    for axis, figures in case["expected"]["axes"].items():
        assert fresh.score(axis) == close(figures["score"])
        assert fresh.record["axes"][axis]["metrics"] == close(figures["metrics"])
        assert chained.score(axis) == close(case["expected"]["chained"][axis])
    assert fresh.record["composite"]["score"] == close(case["expected"]["composite"])
    assert chained.record["composite"]["score"] == close(case["expected"]["chained"]["composite"])
