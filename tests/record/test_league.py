import numpy as np
import pytest
from benchmarks.league import ranks, separated
from scipy.stats import binomtest, ttest_rel

from pytest_rsibench.record.league import Standing, ranked
from pytest_rsibench.stats.crossed import Cell
from pytest_rsibench.stats.intervals import Rules


def standing(scores, first_seed=0):
    cells = [Cell(first_seed + n, "", None, 0, score, 1) for n, score in enumerate(scores)]
    return Standing(None, 0, None, cells, np.mean(scores))


def test_holm_s_correction_is_over_the_pairs_and_ranks_are_shared():
    scores = [0.8, 0.9, 0.7, 0.8], [0.8, 0.8, 0.8, 0.75], [0.3, 0.35, 0.2, 0.3]
    pairs = ranked(standings := list(map(standing, scores)), Rules())
    p = [ttest_rel(scores[a], scores[b]).pvalue for a, b in ((0, 1), (0, 2), (1, 2))]
    assert [pair.contrast.p_adjusted for pair in pairs] == pytest.approx([p[0], 3 * p[1], 2 * p[2]])
    assert [one.rank for one in standings] == [1, 1, 3]


def test_noise_does_not_lift_the_worst_run():
    scores = [0.9, 0.91, 0.92], [0.8, 0.811, 0.82], [0.1, 0.9, 0.5]
    ranked(standings := list(map(standing, scores)), Rules())
    assert [one.rank for one in standings] == [1, 2, 2]


def test_a_run_never_shares_the_rank_of_one_that_beats_it():
    scores = [0.9, 0.91, 0.92], [0.8, 0.811, 0.82], [0.5, 1, 0.9], [0.6, 0.612, 0.62]
    pairs = ranked(standings := list(map(standing, scores)), Rules())
    assert [one.rank for one in standings] == [1, 2, 2, 4]
    assert all(p.ahead.rank < p.behind.rank for p in pairs if p.contrast.direction)


def test_one_more_right_answer_at_each_of_three_seeds_is_not_significant():
    def right(count):
        cells = [Cell(seed, "", None, 20, (count + seed) / 20, 1) for seed in range(3)]
        return Standing(None, 0, None, cells, (count + 1) / 20)

    (pair,) = ranked([right(11), right(10)], Rules())
    assert pair.contrast.p == pytest.approx(binomtest(3, 3).pvalue)


def test_runs_on_other_seeds_are_not_paired():
    one, other = standing([0.6, 0.7, 0.8]), standing([0.5, 0.6, 0.7], first_seed=3)
    (pair,) = ranked([one, other], Rules())
    margin = 2**0.5 * 4.302653 * 0.1 / 3**0.5
    assert pair.contrast.interval == pytest.approx((0.1 - margin, 0.1 + margin))
    assert (pair.is_paired, one.rank, other.rank) == (False, 1, 1)


@pytest.mark.slow
def test_five_equal_systems_are_seldom_separated_and_a_better_one_is():
    assert separated(200, seeds=3, rows=None) <= 0.05
    assert ranks(np.random.default_rng(0), seeds=10, rows=None, leads=(0, 0, 3)) == [2, 2, 1]
