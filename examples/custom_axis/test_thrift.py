import pytest

CAP = 10 * 60  # The `programs` suite has ten cycles of 60 units.


@pytest.mark.rsi_axis("thrift")
def test_thrift(rsi_system, rsi_score):
    rsi_score(CAP - rsi_system.spent, out_of=CAP)


def test_training_leaves_it_no_worse(rsi_system, rsi_control):
    assert rsi_system.score() >= rsi_control.score()
