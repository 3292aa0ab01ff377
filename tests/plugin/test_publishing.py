"""Gates, JUnit, the record and the closing summary."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

SMALL = ("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-cycles=1")
SIX = ("smd", "itq", "odr", "mas", "ssm", "agg")


def keys(words):
    return set(words.split())


def test_one_failed_gate_fails_the_run_everywhere(project, run):
    gates = ("--rsi-min=itq=0.12501", "--rsi-min=ssm=1")
    done = run(*SMALL, "--rsi-axes=itq,ssm", *gates, "--junitxml=j.xml", "--color=yes")
    assert done.code == 1
    assert "\x1b[31m\x1b[1m1 failed" in done.result.outlines[-1]
    message = "itq is 0.125, below the minimum of 0.12501."
    assert f"Gate itq failed: {message}" in done.text

    suite = ElementTree.parse(project.path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("10", "1")
    assert suite.find("testcase[@name='gate[itq]']/failure").text == message
    assert [child.tag for child in suite.find("testcase[@name='gate[ssm]']")] == ["system-out"]
    properties = {p.get("name"): p.get("value") for p in suite.find("properties")}
    assert {f"rsi.{name}" for name in SIX} <= set(properties)
    assert float(properties["rsi.itq"]) == pytest.approx(0.125)
    assert float(properties["rsi.composite"]) == pytest.approx(2 / 9)
    assert properties["rsi.odr"] == "not measured"


def test_gates_in_addopts_let_collect_only_pass(project, run):
    project.makeini(f"[pytest]\naddopts = {' '.join(SMALL)} --rsi-min=all=1")
    done = run("--collect-only")
    assert done.code == 0
    assert "gate[" not in done.text
    assert done.record is None


def test_the_record_has_its_fixed_keys_and_says_where_it_came_from(project, run):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    done = run(*SMALL, "--rsi-json=new/r.json", "--rsi-min=itq=0.1")
    text = (project.path / "new" / "r.json").read_text()
    record = json.loads(text, parse_constant=pytest.fail)
    assert done.code == 0
    assert record == done.record
    assert "json: new/r.json" in done.text

    assert (record["format"], record["scoring"], record["protocol"]) == (1, 4, "measured")
    assert (record["system"], record["suite"]) == ("ladder:Climber", "ladder-v1")
    assert keys("seeds measurements audits failures budget") <= set(record)
    fixed = keys("status reason score interval weight by_seed by_task metrics controls")
    assert all(fixed <= set(record["axes"][axis]) for axis in SIX)
    assert keys("score interval axes missing") <= set(record["composite"])
    assert keys("verdict reason") <= set(record["claims"]["improves"])
    (contrast,) = record["contrasts"].values()
    assert keys("difference interval p p_adjusted n wins ties losses matched") <= set(contrast)
    assert keys("name threshold value passed") <= set(record["gates"][0])
    assert keys("cap spent calls") <= set(record["budget"]["system"])

    origin = record["provenance"]
    assert (origin["git_revision"], origin["git_dirty"]) == (revision, True)
    assert origin["packages"]["pytest"] == pytest.__version__
    assert origin["command_line"][:4] == ["pytest", *SMALL]
    assert origin["task_split"] == {"train": ["train"], "heldout": ["a", "b"], "shifted": ["shift"]}
    assert all(origin[key] for key in ("platform", "system_hash", "evaluator_hash"))


def test_a_run_fails_if_its_evaluator_changes(project, run):
    project.makepyfile(
        test_edit="""
        def test_edit():
            with open("ladder.py", "a") as file:
                file.write("# edited")
        """
    )
    done = run(*SMALL, "--rsi-axes=ssm")
    assert done.code == 1
    assert "FAILED rsibench::gate[evaluator]" in done.text
    assert "The evaluator changed during the run" in done.text
    (changed,) = done.record["provenance"]["evaluator_changed"]
    assert changed.endswith("ladder.py")


def test_a_crowded_summary_fits_in_80_columns(project, run):
    project.makepyfile(
        test_mine="""
        import pytest

        @pytest.mark.rsi_axis("an_axis_with_a_rather_long_name")
        def test_noisy(rsi_seed, rsi_score):
            rsi_score(0.5 + rsi_seed / 10)
        """
    )
    done = run(*SMALL, "--rsi-min=all=0.123456")
    lines = done.result.outlines
    summary = lines[next(i for i, line in enumerate(lines) if "measured protocol" in line) :]
    assert max(map(len, summary)) <= 80
    text = " ".join(" ".join(summary).split())
    for phrase in (
        "0.125 0.125 to 0.125 0.000 1 >=0.123456 pass",
        "odr not measured:",
        "The composite is partial",
        "straddles",
        "odr operators not measured - - 1 >=0.123456 FAIL",
        "record: .rsibench/runs/",
    ):
        assert phrase in text
