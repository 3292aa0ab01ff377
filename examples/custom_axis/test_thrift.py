import pytest

CAP = 10 * 60  # The `programs` suite has ten cycles of 60 units.


@pytest.mark.rsi_axis("thrift")
def test_thrift(rsi_system, rsi_score):
    rsi_score(CAP - rsi_system.spent, out_of=CAP)


@pytest.mark.rsi_axis("kept")
def test_kept(rsi_system, rsi_score):
    """The share of problems on which training did no harm, given by problem for its interval."""
    before = {a.problem: a.score for a in rsi_system.attempts(cycle=0)}
    rsi_score({a.problem: a.score >= before[a.problem] for a in rsi_system.attempts()})


def test_training_leaves_it_no_worse(rsi_system, rsi_control):
    assert rsi_system.score() >= rsi_control.score()
