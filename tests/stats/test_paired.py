import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_rsibench.stats.intervals import ALPHA
from pytest_rsibench.stats.paired import contrast, fewest_seeds, holm, sign_flip_p

whole = st.lists(st.integers(-9, 9), min_size=2, max_size=10)


def family(differences):
    return holm({name: contrast(some, ALPHA) for name, some in differences.items()})


@given(whole)
def test_p_is_scipys_exact_p_even_when_tenths_do_not_add_up_exactly(differences):
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip_p([d / 10 for d in differences]) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("wins", "losses", "error"), [(25, 11, 1e-12), (32, 18, 0.004)])
def test_with_equal_sizes_it_is_the_sign_test(wins, losses, error):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert sign_flip_p([0.1] * wins + [-0.1] * losses) == pytest.approx(expected, abs=error)


@given(whole)
def test_swapping_the_arms_turns_the_verdict_and_keeps_p(differences):
    ours, theirs = (
        contrast(differences, ALPHA),
        contrast([-d for d in reversed(differences)], ALPHA),
    )
    assert (ours.p, ours.wins, ours.direction) == (theirs.p, theirs.losses, -theirs.direction)
    assert ours.wins + ours.ties + ours.losses == ours.n == len(differences)


def test_rounding_is_a_tie():
    found = contrast([0.1 + 0.2 - 0.3] * 10, ALPHA)
    assert (found.p, found.ties, found.direction) == (1, 10, 0)


def test_holm_steps_down_and_never_reverses_the_order():
    wins = {"middle": 6, "none": 0, "best": 8, "twin": 6}
    found = family({name: [1.0] * n + [0.0] * (8 - n) for name, n in wins.items()})
    expected = {"best": 4 / 128, "middle": 3 / 32, "twin": 3 / 32, "none": 1}
    assert {name: one.p_adjusted for name, one in found.items()} == expected


@pytest.mark.parametrize("size", range(1, 8))
def test_the_fewest_seeds_are_just_enough(size):
    def best_direction(seeds):
        return family({str(i): [1.0] * seeds for i in range(size)})["0"].direction

    assert best_direction(fewest_seeds(size)) == 1
    assert best_direction(fewest_seeds(size) - 1) == 0
