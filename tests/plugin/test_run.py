import pytest


def test_a_run_needs_no_test_file_and_ends_with_a_verdict(run):
    done = run("--rsi-system=ladder:Climber", "--rsi-seeds=6")
    assert done.code == 0
    assert done.score("itq") == pytest.approx(0.25 / 0.8)
    assert "The system improves: its held-out score went from 0.200 to 0.600" in done.text
    assert max(map(len, done.result.outlines[done.result.outlines.index("") :])) <= 80
