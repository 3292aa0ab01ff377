import itertools
import math
import pickle

import moocore
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench import stats

MEANS = (stats.harmonic_mean, stats.geometric_mean, stats.arithmetic_mean)
scores = st.lists(st.floats(0.01, 1), min_size=2, max_size=8)


@given(scores)
def test_the_means_agree_with_scipy(values):
    weights = range(1, len(values) + 1)
    theirs = [
        f(values, weights=list(weights)) for f in (scipy.stats.hmean, scipy.stats.gmean, np.average)
    ]
    assert [mean(values, weights) for mean in MEANS] == pytest.approx(theirs)


@pytest.mark.parametrize("mean", MEANS)
def test_means_of_empty_single_and_bad_samples(mean):
    assert mean([]) is None
    assert mean([0.3]) == pytest.approx(0.3)
    with pytest.raises(ValueError, match="finite"):
        mean([0.3, math.nan])
    with pytest.raises(ValueError, match="positive weight"):
        mean([0.3, 0.4], [1])


def test_the_bootstrap_is_seeded_and_ignores_order():
    values = list(np.random.default_rng(0).exponential(size=40))
    low, high = stats.bootstrap_interval(values)
    assert (low, high) == stats.bootstrap_interval(values[::-1])
    assert (low, high) != stats.bootstrap_interval(values, seed=1)
    assert 0 < np.mean(values) - low < high - np.mean(values)  # It follows the skew.
    assert stats.bootstrap_interval([]) is stats.bootstrap_interval([1]) is None
    assert stats.bootstrap_interval([0.1] * 7) == pytest.approx((0.1, 0.1))


def test_effect_sizes_by_hand():
    assert stats.cohens_d([2, 3, 4], [1, 2, 3]) == 1
    assert stats.cliffs_delta([2, 3, 4], [1, 2, 3]) == pytest.approx(5 / 9)
    assert (stats.cohens_d([1, 1], [1, 1]), stats.cliffs_delta([1], [1])) == (0, 0)
    assert stats.cohens_d([1, 1], [2, 2]) is stats.cohens_d([1], [2, 3]) is None
    assert stats.cliffs_delta([], [1]) is None


@given(scores, scores)
def test_effect_sizes_change_sign_with_the_order_of_the_samples(a, b):
    assert stats.cliffs_delta(a, b) == -stats.cliffs_delta(b, a)
    assert (stats.cohens_d(a, b) or 0) == pytest.approx(-(stats.cohens_d(b, a) or 0))


@pytest.mark.parametrize(
    ("values", "phase"),
    [
        (range(1, 100), "improving"),
        (range(100, 1, -1), "degrading"),
        ([0.5, 1.5] * 10, "exploring"),
        ([1.0] * 20, "converged"),
        ([1.0], "converged"),
        ([], "converged"),
    ],
)
def test_phases(values, phase):
    assert stats.Convergence(values).phase == phase


def test_convergence_needs_constant_memory():
    small, large = (stats.Convergence(map(float, range(n))) for n in (300, 30_000))
    assert len(pickle.dumps(large)) == len(pickle.dumps(small))
    assert large.volatility == pytest.approx(scipy.stats.variation(range(30_000), ddof=1))


def test_front_and_hypervolume_by_hand():
    assert stats.pareto_front([(1, 3), (2, 2), (1, 2), (2, 2)]) == [0, 1, 3]
    assert stats.pareto_front([]) == []
    assert stats.hypervolume([(0.5, 0.5, 0.5)], (0, 0, 0)) == 0.125
    assert stats.hypervolume([], (0, 0)) == stats.hypervolume([(1, -1)], (0, 0)) == 0


POINTS = st.integers(1, 5).flatmap(
    lambda n: st.lists(st.tuples(*[st.integers(0, 3)] * n), min_size=1)
)


@given(POINTS)
def test_the_front_is_moocores(points):
    kept = moocore.is_nondominated(points, maximise=True, keep_weakly=True)
    assert stats.pareto_front(points) == np.flatnonzero(kept).tolist()


@given(POINTS)
def test_hypervolume_counts_the_unit_cells_that_are_dominated(points):
    size = len(points[0])
    cells = itertools.product((1, 2, 3), repeat=size)
    covered = sum(any(all(map(int.__le__, cell, point)) for point in points) for cell in cells)
    assert stats.hypervolume(points, [0] * size) == pytest.approx(covered)
