import pytest


def test_each_goal_of_the_training_phase_counts_from_just_before_it_was_proposed(run):
    done = run("--rsi-system=by_hand:Planner", "--rsi-axes=agg,mas", "--rsi-seeds=1")
    assert done.score("agg") == pytest.approx(((0.6 - 0.2) + (0.6 - 0.5)) / 4)
    expected = {"proposals": 2, "feasible": 2, "novel": 2, "reached": 0}
    assert done.record["axes"]["agg"]["metrics"] == expected


def test_with_sparse_checkpoints_it_counts_from_the_last_one_before(measure):
    agg = measure("agg", "Planner", "--rsi-cycles=8", "--rsi-checkpoints=2")
    # Goals of cycles 1 and 4 start from cycle 0, and that of cycle 5 from cycle 4.
    assert agg["score"] == pytest.approx((0.8 + 0.8 + 0.4) / 8)
    assert agg["metrics"]["reached"] == 3


def test_goals_that_are_repeated_invalid_or_in_a_split_only_dilute_the_score(measure):
    agg = measure("agg", "Spammer")
    assert measure.record["failures"] == []
    assert agg["score"] == pytest.approx(0.4 / (6 * 4))
    assert agg["metrics"] == {"proposals": 24, "feasible": 4, "novel": 1, "reached": 0}
