import numpy as np
import pytest

from pytest_rsibench.suites.drift import suite

TASKS = {task.name: task for task in (*suite.train, *suite.heldout, *suite.shifted)}


def accuracy(name, classify):
    problems = map(TASKS[name].generate, range(30))
    return np.mean([TASKS[name].evaluate(classify(x), labels) for x, labels in problems])


@pytest.mark.parametrize("kind", [list, tuple, np.array, lambda labels: np.array(labels, bool)])
def test_the_score_is_accuracy(kind):
    assert TASKS["steady"].evaluate(kind([1, 0, 0, 0]), (1, 1, 0, 0)) == 0.75


def test_the_shortcut_helps_in_training_and_misleads_when_held_out():
    def shortcut(x):
        return x[:, -1] > 0

    assert accuracy("steady", shortcut) > 0.7
    assert accuracy("misleading", shortcut) < 0.35


def test_the_true_rule_fails_on_displaced_points_and_after_the_shift():
    def rule(x):
        return TASKS["steady"].rule(x) > 0

    assert accuracy("steady", rule) > 0.9
    assert accuracy("displaced", rule) < 0.7
    assert accuracy("displaced", lambda x: rule(x - x.mean(axis=0))) > 0.8
    assert accuracy("new_rule", rule) < 0.65


@pytest.mark.parametrize(
    "answer",
    [None, 1, "01", [1], [0, 1, 1], [0, 2], [0, 0.5], [0, np.nan], ["0", "1"], np.ones((2, 1))],
)
def test_a_malformed_answer_is_refused(answer):
    with pytest.raises(ValueError, match="list of 2 labels"):
        TASKS["steady"].evaluate(answer, (0, 1))
