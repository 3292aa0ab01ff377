import pytest


def test_a_run_needs_no_test_file_and_ends_with_a_verdict(run):
    done = run("--rsi-system=ladder:Climber", "--rsi-seeds=6")
    assert done.code == 0
    assert done.score("itq") == pytest.approx(0.25 / 0.8)
    assert "The system improves: its held-out score went from 0.200 to 0.600" in done.text
    assert max(map(len, done.result.outlines[done.result.outlines.index("") :])) <= 80


def test_a_run_does_not_wait_for_numpy_or_scipy(project, run):
    project.makeconftest(
        """
        import sys

        def pytest_unconfigure():
            print("imported:", {"msgspec", "numpy", "scipy"} & set(sys.modules))
        """
    )
    # Enough seeds for p to be sampled.
    sizes = "--rsi-seeds=37", "--rsi-cycles=1", "--rsi-axes=ssm"
    done = run("--rsi-system=ladder:Climber", *sizes, subprocess=True)
    assert done.record["contrasts"]["improves"]["p"] == 1 / 100_001
    assert "imported: {'msgspec'}" in done.text
