import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hmean
from scripted.hand_records import FIVE, SIX, assessed

from pytest_rsibench.reports import phrases


def test_one_weak_axis_holds_the_composite_down():
    composite = assessed(FIVE | {"agg": 0.2}).composite
    assert composite.score == pytest.approx(0.5333, abs=5e-5)
    assert (composite.axes, composite.missing) == (list(SIX), [])


@pytest.mark.parametrize("axes", [SIX, FIVE])
def test_a_missing_axis_is_not_a_zero_and_is_named(axes):
    record = assessed(FIVE, axes=axes)
    assert record.composite.score == pytest.approx(0.8)
    assert record.composite.missing == ["agg"]
    assert phrases.partial(record) == "partial: without agg"


def test_a_zero_is_floored():
    assert assessed(FIVE | {"agg": 0.0}).composite.score == pytest.approx(6e-10, rel=1e-6, abs=0)


def test_a_weight_counts_an_axis_that_many_times():
    record = assessed(FIVE | {"agg": 0.2}, weights={"agg": 5})
    assert record.composite.score == pytest.approx(10 / (5 / 0.8 + 5 / 0.2))


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0.1, 10)), min_size=6, max_size=6))
def test_it_is_scipys_weighted_harmonic_mean(pairs):
    scores, weights = zip(*pairs, strict=True)
    record = assessed(
        dict(zip(SIX, scores, strict=True)), weights=dict(zip(SIX, weights, strict=True))
    )
    assert record.composite.score == pytest.approx(hmean(scores, weights=weights))


def test_the_interval_joins_the_lower_ends_and_the_upper_ends():
    margin = 4.302653 * 0.1 / 3**0.5
    composite = assessed({"itq": [0.4, 0.5, 0.6], "mas": 0.8}).composite
    expected = [2 / (1 / end + 1 / 0.8) for end in (0.5 - margin, 0.5 + margin)]
    assert composite.interval == pytest.approx(expected)


def test_one_seed_has_no_interval_and_no_axis_has_no_composite():
    assert assessed({"itq": [0.5]}).composite.interval is None
    assert assessed({}).composite.score is None
