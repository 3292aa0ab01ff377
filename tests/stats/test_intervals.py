import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_rsibench.stats.intervals import (
    ALPHA,
    mean_interval,
    ratio_interval,
    standard_error,
)

hundredths = st.integers(-100, 100).map(lambda n: n / 100)
samples = st.lists(hundredths, min_size=2, max_size=30)
pairs = st.lists(st.tuples(hundredths, st.floats(0.1, 1)), min_size=2, max_size=30)


@given(samples.filter(lambda values: len(set(values)) > 1))
def test_a_mean_has_scipys_interval(values):
    assert standard_error(values) == pytest.approx(stats.sem(values))
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert mean_interval(values, ALPHA) == pytest.approx(tuple(expected), abs=1e-9)


@given(pairs)
def test_a_ratio_has_the_delta_methods_interval(figures):
    values, out_of = np.array(figures).T
    ratio = values.sum() / out_of.sum()
    gradient = np.array([1, -ratio]) / out_of.mean()
    variance = max(gradient @ np.cov(values, out_of) @ gradient / len(values), 0)
    margin = stats.t.ppf(0.975, len(values) - 1) * variance**0.5
    expected = ratio - margin, ratio + margin
    assert ratio_interval(list(values), list(out_of), ALPHA) == pytest.approx(expected, abs=1e-5)


@given(pairs, st.floats(0.01, 100))
def test_order_and_units_do_not_matter(figures, unit):
    other = [(value * unit, cap * unit) for value, cap in reversed(figures)]
    expected = ratio_interval(*zip(*figures, strict=True), ALPHA)
    assert ratio_interval(*zip(*other, strict=True), ALPHA) == pytest.approx(expected, abs=1e-9)


def test_one_seed_has_no_interval_and_equal_seeds_have_a_point():
    assert mean_interval([0.3], ALPHA) is None
    assert ratio_interval([0.1, 0.2, 0.4], [0.2, 0.4, 0.8], ALPHA) == pytest.approx((0.5, 0.5))


def test_the_interval_covers_the_true_mean_95_times_in_100():
    runs = np.random.default_rng(0).normal(0.4, 0.1, (4000, 5))
    covered = [
        low <= 0.4 <= high for low, high in (mean_interval(run, ALPHA) for run in runs.tolist())
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)
