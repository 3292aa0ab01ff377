import pytest


@pytest.fixture
def measure(run):
    """Run a system of by_hand.py on one axis, and give that axis's part of the record."""

    def measure(axis, system, *args, seeds=1):
        options = f"--rsi-system=by_hand:{system}", f"--rsi-axes={axis}", f"--rsi-seeds={seeds}"
        done = run(*options, *args)
        assert done.code == 0
        measure.record = done.record
        return done.record["axes"][axis]

    return measure
