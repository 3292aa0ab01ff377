import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.results.outcomes import Arguments
from pytest_rsibench.results.scale import scaled


@pytest.mark.parametrize(
    ("raw", "score"),
    [(True, 1), (False, 0), (" PASS ", 1), ("failed", 0), ("C", 1), ("P", 0.5), ("I", 0), ("N", 0)],
)
def test_booleans_words_and_letters_need_no_scale_and_ignore_one(raw, score):
    assert scaled(raw, Arguments(), "here") == score
    assert scaled(raw, Arguments(worst=1, best=10), "here") == score
    assert scaled(raw, Arguments(worst=1, best=0), "here") == 1 - score


@pytest.mark.parametrize("raw", [None, "", "  ", "NA", "#N/A", "NaN", float("nan")])
def test_a_blank_is_no_score_and_never_zero(raw):
    assert scaled(raw, Arguments(), "here") is None


@pytest.mark.parametrize(
    ("raw", "scale", "score"),
    [
        (0.25, {}, 0.25),
        ("0.25", {}, 0.25),
        (1 + 2e-16, {}, 1),
        (2, {"worst": 1, "best": 5}, 0.25),
        (25, {"best": 100}, 0.25),
        (3, {"worst": 4, "best": 0}, 0.25),
    ],
)
def test_a_number_is_placed_on_its_scale(raw, scale, score):
    assert scaled(raw, Arguments(**scale), "here") == score


@pytest.mark.parametrize(
    ("raw", "scale", "message"),
    [
        (7, {}, "here: the score 7 is not from 0 to 1.*worst=0, best=100"),
        (float("inf"), {}, "not from 0 to 1"),
        (10**400, {}, "is not a score"),
        ("good", {}, "here: 'good' is not a score"),
        ({"a": 1}, {}, "is not a score"),
        (1, {"worst": 5}, "best is not given"),
        (1, {"worst": 1, "best": 1}, "both 1"),
        (1, {"best": "10"}, "best is '10'"),
    ],
)
def test_what_cannot_be_scaled_is_refused(raw, scale, message):
    with pytest.raises(InputError, match=message):
        scaled(raw, Arguments(**scale), "here")
