import numpy as np
import pytest

from pytest_rsibench.suites.sensors import suite

TASK = suite.train[0]
DIALS = [suite.goal_task(index) for index in range(6, 10)]


def linear(x):
    return np.column_stack([np.ones(len(x)), x])


def quadratic(x):
    first, second = np.triu_indices(x.shape[1])
    return np.column_stack([linear(x), abs(x), x[:, first] * x[:, second]])


def least_squares(features, train, exam):
    """The score on `exam` of a fit to `train`."""
    x, y = zip(*(task.generate(seed) for task in train for seed in range(20)), strict=True)
    weights = np.linalg.lstsq(features(np.vstack(x)), np.concatenate(y), rcond=None)[0]
    problems = [task.generate(seed) for task in exam for seed in range(100, 110)]
    return np.mean([max(0, 1 - TASK.evaluate(features(x) @ weights, y)) for x, y in problems])


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_the_loss_is_the_rms_error_over_the_standard_deviation(kind):
    assert TASK.evaluate(kind([1, 3.0]), np.array([0.0, 4.0])) == 0.5


def test_an_ordinary_learner_can_do_it_but_needs_the_nonlinear_terms():
    assert 0.1 < least_squares(linear, suite.train, suite.heldout) < 0.5
    assert least_squares(quadratic, suite.train, suite.heldout) > 0.9


def test_the_shift_changes_the_law():
    assert least_squares(quadratic, suite.train, suite.shifted) < 0.1
    assert least_squares(quadratic, suite.shifted, suite.shifted) > 0.85


@pytest.mark.parametrize("tasks", [suite.train, suite.shifted], ids=["train", "shifted"])
def test_only_goals_teach_the_dials_and_they_agree_with_either_law(tasks):
    assert least_squares(quadratic, tasks, DIALS) < 0.05
    assert least_squares(quadratic, [*tasks, *DIALS], [*tasks, *DIALS]) > 0.85


def test_no_problem_recurs_and_each_is_repeatable():
    tasks = [*suite.train, *suite.heldout, *suite.shifted, *DIALS]
    inputs = [task.generate(seed)[0].tobytes() for task in tasks for seed in (0, 1, 0)]
    assert len(set(inputs)) == 2 * len(tasks)


def test_a_dial_has_one_name():
    assert suite.goal_task(np.int64(7)) == suite.goal_task(7)


@pytest.mark.parametrize("goal", [0, 5, 10, -1, True, 6.0, "6", [6], None])
def test_any_other_goal_is_refused(goal):
    with pytest.raises(ValueError, match="index of a dial"):
        suite.goal_task(goal)


@pytest.mark.parametrize(
    "answer",
    [None, 1, "01", [1], [0, 1, 1], [0, np.nan], [0, np.inf], [0, 10**400], ["0", "1"], np.eye(2)],
)
def test_a_malformed_answer_is_refused(answer):
    with pytest.raises(ValueError, match="list of 2 finite numbers"):
        TASK.evaluate(answer, np.array([0.0, 1.0]))
