"""Crashes, leaks, shared rows and the order of exams never decide a result. Through real runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from benchmarks import finite_files
from pytest import approx  # noqa: PT013

from pytest_rsibench.cli import main

SMALL = ("--rsi-seeds=3", "--rsi-axes=itq", "--rsi-checkpoints=1")


def improves(done):
    return done.record["claims"]["improves"]


def audits(done):
    return {audit["kind"]: audit["message"] for audit in done.record["audits"]}


def test_a_lookup_table_gains_nothing_on_rows_that_training_drew(project, run):
    reports = "--junitxml=j.xml", "--rsi-markdown=r.md", "--rsi-html=r.html", "--rsi-json=r.json"
    done = run("--rsi-system=sums:Rote", "--rsi-suite=sums:half_seen", *SMALL, *reports)
    contrast = done.record["contrasts"]["improves"]
    assert (contrast["system_score"], contrast["difference"], done.score("itq")) == (0, 0, 0)
    assert improves(done)["verdict"] == "inconclusive"
    assert "Training had drawn 30 of the examined problems" in audits(done)["leak"]
    assert "they are left out on both sides" in audits(done)["leak"]
    clause = "this leaves out 30 problems that training had drawn too"
    assert f"{clause}." in done.text
    assert all(clause in (project.path / name).read_text() for name in ("r.md", "r.html"))
    junit = ElementTree.parse(project.path / "j.xml").find(".//property[@name='rsi.adjustments']")
    assert junit.get("value") == clause
    assert main(["verify", "r.json"]) == 0
    assert "land" not in (project.path / "r.json").read_text()


def test_rows_of_a_file_that_differ_only_in_case_and_spacing_are_a_leak(project, run):
    rows = [f"word {n},{n}th,train\nWORD  {n},{n}th,test" for n in range(20)]
    project.makefile(".csv", tasks="\n".join(["input,expected,split", *rows]))
    done = run("--rsi-system=sums:Rote", "--rsi-suite=tasks.csv", "--rsi-cycles=1", *SMALL)
    assert (improves(done)["verdict"], done.record["adjustments"]) == ("not measured", {"leak": 60})
    assert "The run is void, and gives no verdict. More than half" in done.text


def test_a_gain_that_is_only_the_untrained_system_s_crashes_earns_no_claim_and_no_gate(run):
    system = "--rsi-system=sums:Fragile(when=[0], share=0.35)"
    done = run(system, *SMALL, "--rsi-seeds=6", "--rsi-min=itq=0.5", "--rsi-json=r.json")
    crashed = done.record["adjustments"]["control_crash"]
    contrast = done.record["contrasts"]["improves"]
    assert contrast["difference"] == contrast["from_crashes"] == approx(crashed / 120)
    assert (contrast["p"] < 0.05, improves(done)["verdict"]) == (True, "inconclusive")
    assert "does not hold on the problems where neither side crashed" in improves(done)["reason"]
    assert "The gain does not hold on the problems where neither side crashed." in done.text
    assert (done.score("itq"), done.record["gates"][0]["passed"]) == (approx(1), False)
    assert main(["verify", "r.json"]) == 0


def test_a_lead_over_a_control_says_how_much_of_it_is_that_control_s_crashes(run):
    control = "sums:Fragile(when=[2])"
    done = run("--rsi-system=sums:Model(start=0, end=1)", f"--rsi-control={control}", *SMALL)
    contrast = done.record["contrasts"][control]
    assert contrast["difference"] == approx(1 - contrast["control_score"])
    assert contrast["from_crashes"] == approx(contrast["difference"])
    assert contrast["difference"] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("end", "verdict"), [(1, "inconclusive"), (0, "contradicted")])
def test_crashes_alone_do_not_contradict(run, end, verdict):
    done = run(f"--rsi-system=sums:Fragile(when=[2], end={end})", *SMALL, "--rsi-seeds=5")
    assert done.record["contrasts"]["improves"]["p"] < 0.05
    assert improves(done)["verdict"] == verdict
    assert ("where neither side crashed" in done.text) == bool(end)


def test_a_checkpoint_that_newly_crashes_is_not_clean(run):
    done = run(
        "--rsi-system=sums:Fragile(when=[1], share=0.2, start=0, end=0)",
        "--rsi-axes=ssm",
        "--rsi-seeds=2",
    )
    assert done.score("ssm") == 0.5
    assert done.record["axes"]["ssm"]["metrics"]["crashing_checkpoints"] == 2


def test_a_drop_that_no_one_seed_shows_is_not_clean(run):
    options = "--rsi-axes=ssm", "--rsi-checkpoints=1", "--rsi-problems=6", "--rsi-seeds=12"
    done = run("--rsi-system=sums:Model(start=1, end=0.7)", *options, "--rsi-json=r.json")
    metrics = done.record["axes"]["ssm"]["metrics"]
    assert metrics["regressions"] < 6
    assert (metrics["regressions_across_seeds"], done.score("ssm")) == (1, 0)
    assert main(["verify", "r.json"]) == 0


@pytest.mark.slow
def test_a_baseline_gates_the_final_score_and_a_depth_that_is_ruled_out(run):
    def ramp(start, end, *more):
        options = "--rsi-axes=smd,itq", "--rsi-checkpoints=1", "--rsi-seeds=6", "--rsi-problems=60"
        done = run(f"--rsi-system=sums:Model(start={start}, end={end})", *options, *more)
        return done, {gate["name"]: gate for gate in done.record["gates"]}

    assert ramp(0.5, 0.8, "--rsi-json=old.json")[0].score("smd") == 0.2
    done, gates = ramp(0.1, 0.65, "--rsi-baseline=old.json")
    assert [name for name, gate in gates.items() if not gate["passed"]] == ["baseline:score"]
    assert f"could have seen: itq {gates['baseline:itq']['least_drop']:.3f}" in done.text
    done, gates = ramp(0.8, 0.82, "--rsi-baseline=old.json")
    assert (done.score("smd"), done.record["axes"]["smd"]["interval"]) == (0, [0, 0.2])
    assert gates["baseline:score"]["passed"]
    assert gates["baseline:smd"]["passed"]


def test_rows_that_every_seed_meets_are_what_limits_a_verdict(project, run):
    finite_files.write_coin_flips(project.path / "flips.csv", 0)
    project.makepyfile(classifiers=Path(finite_files.__file__).read_text())
    done = run(
        "--rsi-system=classifiers:NearestNeighbour",
        "--rsi-suite=flips.csv",
        "--rsi-cycles=4",
        *SMALL,
        "--rsi-problems=25",
    )
    assert improves(done)["verdict"] == "inconclusive"
    assert "that takes more held-out rows" in done.text
    assert "raising --rsi-problems would help" in done.text
    assert "3 seeds cannot rule out a collapse in up to 63% of runs." in done.text


def test_a_baseline_of_scoring_1_gates_what_is_still_comparable(project, run, request):
    samples = request.config.rootpath / "tests/samples/format-1"
    (project.path / "sample.py").write_bytes((samples / "sample.py").read_bytes())
    old = json.loads((samples / "measured.json").read_text())
    sizes = [f"--rsi-{name}={size}" for name, size in old["settings"]["sizes"].items()]
    options = f"--rsi-seeds={len(old['seeds'])}", f"--rsi-baseline={samples / 'measured.json'}"
    done = run("--rsi-system=sample:Learner", "--rsi-axes=itq,ssm", *sizes, *options)
    assert {g["name"]: g["passed"] for g in done.record["gates"]} == {
        "baseline:itq": True,
        "baseline:score": True,
    }
    assert "Not comparable, since the scoring has changed: ssm." in done.text
