"""The interval over seeds and problems, against its formula and against what it must reduce to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

from pytest_rsibench.axes.measurement import Cells, Measurement
from pytest_rsibench.axes.pooling import cells_of, compacted
from pytest_rsibench.stats import crossed
from pytest_rsibench.stats.crossed import Cell, collapse_rate, estimate
from pytest_rsibench.stats.intervals import Rules

seeds = st.integers(0, 10_000)


def table(d, shared=True):
    """Cells for differences of shape (seeds, tasks, rows)."""
    return [
        Cell(s, str(t), str(r) if shared else f"{s} {r}", 1, float(x), 1.0)
        for (s, t, r), x in np.ndenumerate(d)
    ]


def noisy(seed, shape):
    generator = np.random.default_rng(seed)
    return generator.normal(0.1, 0.2, shape) + generator.normal(0, 0.3, shape[1:])


@given(seeds, st.sampled_from([(3, 1, 4), (5, 1, 20), (4, 3, 10)]))
def test_it_is_the_documented_formula(seed, shape):
    d, (s, t, _) = noisy(seed, shape), shape
    e, n, r = d - d.mean(axis=(0, 2), keepdims=True), d.size, d[0].size
    v = s / (s - 1) * (e.sum(axis=(1, 2)) ** 2).sum() / n**2
    c = max(0, s / (s - 1) * r / (r - t) * ((e.sum(axis=0) ** 2).sum() - (e**2).sum()) / n**2)
    margin = (stats.t.ppf(0.975, s - 1) ** 2 * v + stats.t.ppf(0.975, r - t) ** 2 * c) ** 0.5
    ends = max(d.mean() - margin, -1), min(d.mean() + margin, 1)
    assert estimate(table(d), Rules()).interval() == approx(ends)


@given(seeds)
def test_with_no_recurring_problem_it_is_the_t_test_over_seeds(seed):
    d = noisy(seed, (5, 2, 3))
    expected = stats.ttest_1samp(d.mean(axis=(1, 2)), 0)
    found = estimate(table(d, False), Rules()).contrast()
    assert found.interval == approx(tuple(expected.confidence_interval()))
    assert found.p == approx(expected.pvalue, rel=1e-6)


@pytest.mark.parametrize("count", [3, 30])
def test_seeds_that_repeat_each_other_are_the_t_test_over_rows(count):
    rows = noisy(0, (1, 1, 12))
    expected = stats.ttest_1samp(rows.ravel(), 0).confidence_interval()
    assert estimate(table(rows.repeat(count, axis=0)), Rules()).interval() == approx(
        tuple(expected)
    )


@given(seeds)
def test_p_is_the_level_at_which_the_margin_equals_the_difference(seed):
    found = estimate(table(noisy(seed, (4, 2, 6))), Rules())
    assert found.margin(found.contrast().p) == approx(abs(found.value), rel=1e-6)


@given(seeds)
def test_one_run_less_another_is_the_estimate_of_their_differences(seed):
    one, other = noisy(seed, (4, 2, 6)), noisy(seed + 1, (4, 2, 6))
    assert estimate(table(one), Rules(), table(other)).interval() == approx(
        estimate(table(one - other), Rules()).interval()
    )


@given(seeds)
def test_adding_up_the_problems_that_were_drawn_once_changes_nothing(seed):
    generator = np.random.default_rng(seed)

    def check(seed):
        problems = list(map(str, generator.integers(0, 40, 12)))
        columns = {"value": generator.random(12).tolist(), "out_of": [1.0] * 12}
        return Measurement(
            axis="x", value=0, seed=seed, cells=Cells(["a", "b"] * 6, problems, [1] * 12, columns)
        )

    whole = list(map(check, range(4)))
    assert compacted(compacted(whole)) == compacted(whole)
    assert estimate(cells_of(compacted(whole)), Rules()).interval() == approx(
        estimate(cells_of(whole), Rules()).interval()
    )


@pytest.mark.slow
def test_many_small_tasks_need_what_centring_removed(monkeypatch):
    generator = np.random.default_rng(0)
    runs = [
        table(generator.normal(0, 0.7, (10, 15, 2)) + generator.normal(0, 0.2, (15, 2)))
        for _ in range(500)
    ]

    def coverage():
        return np.mean(
            [low <= 0 <= high for low, high in (estimate(run, Rules()).interval() for run in runs)]
        )

    assert coverage() >= 0.93
    monkeypatch.setattr(crossed, "_SMALL_TASK", 0)
    assert coverage() < 0.92


def test_more_seeds_cannot_stand_in_for_rows():
    rows = np.array([[[1.0, -1.0] * 9 + [1.0, 1.0]]]).repeat(5, axis=0)
    assert estimate(table(rows), Rules()).seeds_needed(0.1) is None


def test_the_rate_of_collapse_that_ten_seeds_could_miss():
    assert (1 - collapse_rate(10)) ** 10 == approx(0.05)


@given(seeds)
def test_tasks_of_one_row_borrow_the_variance_of_all_rows(seed):
    d = noisy(seed, (5, 20, 1))
    of_seeds = stats.t.ppf(0.975, 4) * stats.sem(d.mean(axis=(1, 2)))
    of_rows = stats.t.ppf(0.975, 19) * stats.sem(d.mean(axis=(0, 2)))
    assert estimate(table(d, True), Rules()).margin() == approx((of_seeds**2 + of_rows**2) ** 0.5)
