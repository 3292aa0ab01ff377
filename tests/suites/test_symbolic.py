import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.suites.formulas import BINARY, UNARY, compute, parse
from pytest_rsibench.suites.symbolic import suite

TASK = suite.heldout[0]
LINE = (np.array([-1.0, 1.0]), np.array([-2.0, 2.0]))


def test_a_formula_is_read_in_postfix():
    formula = parse(["x", "square", np.float32(3), "mul", -5, "add", "abs"])
    assert compute(formula, np.array([1.0, 2.0])).tolist() == [2, 7]


@pytest.mark.parametrize(("slope", "score"), [(2, 1), (1, 0.5), (0, 0), (-2, 0), (1e308, 0)])
def test_scores_worked_out_by_hand(slope, score):
    assert TASK.evaluate(["x", slope, "mul"], LINE) == score


def test_the_points_that_score_are_unseen():
    (shown, _), (hidden, _) = TASK.generate(0)
    assert not set(shown) & set(hidden)
    assert np.abs(shown).max() < np.abs(hidden).max()


@pytest.mark.parametrize(
    "answer",
    [
        *(None, "x", [], ["add"], ["sin", "x"], ["x", "x"], ["x", "exp"], [["x"]], [True]),
        *([float("nan")], [float("inf")], [10**400], ["x", *["sin"] * 100]),
    ],
)
def test_a_malformed_answer_is_refused(answer):
    with pytest.raises(ValueError, match=r"formula|token|operand"):
        TASK.evaluate(answer, LINE)


def _grown(formulas):
    unary = st.builds(lambda a, name: [*a, name], formulas, st.sampled_from(list(UNARY)))
    names = st.sampled_from(list(BINARY))
    return unary | st.builds(lambda a, b, name: [*a, *b, name], formulas, formulas, names)


LEAVES = st.just(["x"]) | st.floats(allow_nan=False, allow_infinity=False).map(lambda n: [n])


@pytest.mark.filterwarnings("error")
@given(st.recursive(LEAVES, _grown, max_leaves=6))
def test_every_formula_scores_from_0_to_1(formula):
    assert 0 <= TASK.evaluate(formula, TASK.generate(0)[1]) <= 1
