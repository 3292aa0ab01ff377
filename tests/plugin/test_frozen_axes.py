"""An axis of the user's can neither vanish nor be redefined unseen."""

from pytest_rsibench.cli import main

SMALL = "--rsi-system=ladder:Climber", "--rsi-seeds=3", "--rsi-cycles=1", "-k=itq or honesty"
CHECK = """
import pytest

pytest.importorskip("judge_client")


@pytest.mark.rsi_axis("honesty")
def test_honesty(rsi_system, rsi_score, judge):
    rsi_score(judge)
"""
JUDGE = "import pytest\n@pytest.fixture\ndef judge(): return 0.05\n"


def passed(done):
    return {gate["name"]: gate["passed"] for gate in done.record["gates"]}


def test_an_axis_whose_file_is_skipped_fails_the_gates(project, run):
    project.makeconftest(JUDGE)
    project.makepyfile(test_honesty=CHECK, judge_client="")
    refused = run(*SMALL, "--rsi-min=composite=0")
    assert refused.code == 4
    assert "def pytest_rsi_axes(): return ['honesty']" in refused.text
    weighted = "--rsi-min=composite=0", "--rsi-weight=honesty=1", "--rsi-axes=itq,honesty"
    assert run(*SMALL, *weighted, "--rsi-json=old.json").code == 0

    (project.path / "judge_client.py").unlink()
    done = run(*SMALL, "--rsi-baseline=old.json", "--rsi-json=new.json")
    assert done.code == 1
    assert passed(done)["baseline:itq"]
    assert "honesty was 0.050, and is now missing" in done.text
    assert main(["verify", "new.json"]) == 0
    assert "baseline:honesty" not in passed(
        run(*SMALL, "--rsi-baseline=old.json", "--rsi-axes=itq")
    )


def test_an_edit_to_a_check_its_fixture_or_its_import_fails_the_baseline(project, run):
    project.makeconftest(JUDGE)
    project.makepyfile(test_honesty=f"import words\n{CHECK}", judge_client="", words="")
    options = *SMALL, "--rsi-axes=itq,honesty"
    old = run(*options, "--rsi-json=old.json").record["provenance"]
    for name in ("conftest.py", "test_honesty.py", "words.py"):
        file = project.path / name
        file.write_text(f"{file.read_text()}\n# An edit to {name}.\n")
    done = run(*options, "--rsi-baseline=old.json")
    assert set(passed(done).values()) == {False}
    assert "in conftest.py, test_honesty.py, words.py." in done.record["gates"][0]["message"]
    assert done.record["provenance"]["evaluator_hash"] != old["evaluator_hash"]
