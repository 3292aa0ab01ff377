"""A claim's second phase runs only when it can change the verdict, however the run is driven."""

import json

import pytest
from msgspec.structs import replace

import pytest_rsibench
from pytest_rsibench.cli import main
from pytest_rsibench.record import files
from pytest_rsibench.record.assessment import assess

LEARNS = ("rsibench", "--rsi-axes=none", "--rsi-claims=learns", "--rsi-json=r.json")
LISTENER = (*LEARNS, "--rsi-system=rungs:Listener", "--rsi-seeds=3")


def learns(record):
    return record["claims"]["learns"]


def silent_seeds(record):
    return [m["seed"] for m in record["measurements"] if m["axis"] == "contrast:learns:silent"]


@pytest.mark.parametrize("how", ["--rsi-jobs=2", pytest.param("-n2", marks=pytest.mark.slow)])
def test_a_real_learner_beats_silent(run, how):
    record = run(*LISTENER, how).record
    assert learns(record)["verdict"] == "supported"
    assert silent_seeds(record) == [0, 1, 2]
    assert record["contrasts"]["learns:silent"]["difference"] == pytest.approx(0.2)
    assert record["budget"]["silent"]["spent"] == 0
    assert main(["verify", "r.json", "--rerun"]) == 0


def test_a_placebo_that_does_damage_earns_nothing(run):
    done = run(*LEARNS, "--rsi-system=zoo:Damaged", "--rsi-seeds=6", "--rsi-require=learns")
    assert done.record["contrasts"]["learns"]["p"] < 0.05
    assert (learns(done.record)["verdict"], done.code) == ("inconclusive", 1)
    assert "But against silent it gives +0.000" in done.text
    assert "The control silent stopped it at learns." in done.text


@pytest.mark.parametrize(
    "options", [("--rsi-system=rungs:RareListener",), ("-k", "not seed002")], ids=["open", "part"]
)
def test_silent_is_not_trained_unless_the_plain_test_is_supported(run, options):
    record = run(*LISTENER, *options).record
    assert learns(record)["verdict"] != "supported"
    assert "placebo" in record["budget"]
    assert "silent" not in record["budget"]


def test_silent_is_not_trained_once_an_earlier_second_test_has_failed(run):
    system = "--rsi-system=zoo:Reworder", "--rsi-suite=zoo:sums(number=0)"
    record = run(*LEARNS, *system, "--rsi-seeds=4", "--rsi-problems=20").record
    assert record["contrasts"]["learns"]["p"] < 0.05
    assert "But read leniently" in learns(record)["reason"]
    assert "silent" not in record["budget"]


def test_a_system_that_crashes_without_feedback_keeps_its_verdict(run):
    done = run(*LEARNS, "--rsi-system=zoo:Brittle", "--rsi-seeds=6", "--rsi-require=learns")
    assert (learns(done.record)["verdict"], done.code) == ("supported", 0)
    assert "Its test against silent is left out. The system fails in training" in done.text
    assert main(["verify", "r.json"]) == 0


def test_a_claim_is_not_supported_if_one_seed_lacks_its_second_phase(run, project):
    run(*LISTENER)
    record = files.load(project.path / "r.json")
    kept = [m for m in record.measurements if (m.axis, m.seed) != ("contrast:learns:silent", 1)]
    claim = assess(replace(record, measurements=kept)).claims["learns"]
    assert claim.verdict == "inconclusive"
    assert "its test against silent is missing" in claim.reason


def test_a_resume_adds_the_second_phase(run):
    assert not silent_seeds(run(*LISTENER, "-k", "not seed002").record)
    record = run(*LISTENER, "--rsi-resume").record
    assert (learns(record)["verdict"], silent_seeds(record)) == ("supported", [0, 1, 2])


def test_an_early_stop_has_the_second_phase_on_the_seeds_that_it_ran(run):
    record = run(*LISTENER, "--rsi-seeds=20", "--rsi-stop-early").record
    assert len(record["seeds"]) < 20
    assert (learns(record)["verdict"], silent_seeds(record)) == ("supported", record["seeds"])


def test_run_and_rescore_have_it_too(project):
    result = pytest_rsibench.run(
        "zoo:Descent", suite="zoo:planes", claims=["learns"], axes=["none"], seeds=6
    )
    assert learns(result.record)["verdict"] == "supported"
    assert main(["rescore", str(result.folder), "--suite=zoo:planes", "--json=again.json"]) == 0
    again = json.loads((project.path / "again.json").read_text())
    assert learns(again) == learns(result.record)
    assert silent_seeds(again) == list(range(6))
