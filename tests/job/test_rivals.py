"""The choice of the problems against which a reply is also scored."""

import pytest

from pytest_rsibench.job.rivals import Rivals, RivalScore

LABELS = list("abacabacaa")
UNIQUE = [str(number) for number in range(50)]


@pytest.mark.parametrize(
    ("answers", "is_built_in", "is_lenient", "share", "count"),
    [
        (LABELS, True, False, 0.6, 4),
        (LABELS, False, False, 0.6, 1),
        (list("aab"), True, False, 2 / 3, 1),
        (UNIQUE, True, False, 0.02, 4),
        (UNIQUE, False, False, 0.02, 0),
        (UNIQUE, False, True, 0.02, 1),
        (list("aaa"), True, False, 0, 0),
    ],
)
def test_how_many_rivals_a_reply_gets(answers, is_built_in, is_lenient, share, count):
    found, rows = Rivals(answers, is_built_in=is_built_in, is_lenient=is_lenient).choose(0, seed=1)
    assert (found, len(rows)) == (share, count)


def test_every_row_with_another_answer_can_be_a_rival_and_no_other():
    rivals = Rivals(LABELS, is_built_in=False, is_lenient=False)
    met = {row for seed in range(200) for row in rivals.choose(1, seed)[1]}
    assert met == {row for row, label in enumerate(LABELS) if label != "b"}


def test_a_score_less_chance():
    assert RivalScore(("task", 0, ""), share=0.6, score=0.25).less_chance(1.0) == pytest.approx(0.3)
    assert RivalScore(("task", 0, ""), share=0.6, score=None).less_chance(1.0) is None
