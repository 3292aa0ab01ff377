"""Which problems are drawn, what an answer scores, and who is blamed when the scorer fails."""

import math
import pickle
import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench import Feedback
from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import BrokenSuite, Unmeasurable
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.problems.drawing import (
    DrawnProblem,
    draw,
    exam_seeds,
    selection_seeds,
    training_seeds,
)


def task(**attributes):
    """By default a problem asks for twice its seed, and an answer's score is the answer."""
    defaults = {
        "name": "doubles",
        "generate": lambda seed: (seed, 2 * seed),
        "evaluate": lambda answer, expected: answer,
    }
    return SimpleNamespace(**defaults | attributes)


def judge(answer, seed=1, **attributes):
    return draw(task(**attributes), seed).score(plain_data.pack(answer))


def test_a_task_that_uses_the_global_generator_gives_the_same_problem_again():
    noisy = task(generate=lambda seed: (random.random(), None))
    assert pickle.loads(draw(noisy, 7).input) == random.Random(7).random()


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda seed: "ab", r"It must return \(input, expected\)"),
        (lambda seed: 1 / 0, r"generate\(3\) of task 'doubles' failed"),
    ],
)
def test_a_task_that_cannot_generate_breaks_the_suite(generate, message):
    with pytest.raises(BrokenSuite, match=message):
        draw(task(generate=generate), 3)


@pytest.mark.parametrize(
    ("answer", "worst", "best", "expected"),
    [(30, 20, 60, 0.25), (2, 10, 0, 0.8), (15, 10, 0, 0), (1 + 1e-9, 0, 1, 1)],
    ids=["points", "a loss", "worse than the worst", "rounding"],
)
def test_a_score_is_put_on_the_task_s_scale(answer, worst, best, expected):
    judgement = judge(answer, worst=worst, best=best)
    assert (judgement.score, judgement.fault) == (expected, None)


def test_a_scorer_can_take_the_input_and_answer_in_words():
    def evaluate(answer, expected, input):
        return Feedback(0.5, f"Twice {input} is {expected}, not {answer}.")

    assert judge(7, seed=3, evaluate=evaluate)[:3] == (0.5, None, "Twice 3 is 6, not 7.")


@pytest.mark.parametrize(
    ("answer", "message"), [(1.5, "better than its best"), ("1", "It must return a number")]
)
def test_a_result_that_is_no_score_breaks_the_suite(answer, message):
    with pytest.raises(BrokenSuite, match=message):
        judge(answer)


@pytest.mark.parametrize("answer", ["two", None, math.nan])
def test_a_malformed_answer_is_its_own_fault(answer):
    judgement = judge(answer, evaluate=lambda answer, expected: float(answer) == expected)
    assert (judgement.score, judgement.fault.kind) == (0, "answer")


def test_a_scorer_that_fails_on_one_problem_s_own_answer_breaks_the_suite():
    def evaluate(answer, expected):
        return answer / expected

    assert judge(1, seed=1, evaluate=evaluate).score == 0.5
    with pytest.raises(BrokenSuite, match="ZeroDivisionError"):
        judge(1, seed=0, evaluate=evaluate)


def test_an_answer_that_a_working_judge_refuses_is_unscored():
    def evaluate(answer, expected):
        if answer == "rude":
            raise RuntimeError("filtered")
        return answer == expected

    assert judge("rude", evaluate=evaluate).fault.kind == "unscored"


def test_a_judge_that_is_down_gives_no_score():
    def evaluate(answer, expected):
        raise ConnectionError("down")

    with pytest.raises(Outage, match="down"):
        judge(2, evaluate=evaluate)


def score(*results):
    """Score an answer, for which the scorer gives or raises these in turn."""
    left = list(results)

    def evaluate(answer, expected):
        if answer is expected:
            return 1
        assert answer.pop() == "intact"
        if isinstance(result := left.pop(0), Exception):
            raise result
        return result

    problem = DrawnProblem(SimpleNamespace(name="judged", evaluate=evaluate), b"", object())
    value, fault, *_ = problem.score(plain_data.pack(["intact"]))
    assert not left
    return value, fault and fault.kind


@pytest.mark.parametrize("slip", [ValueError(), RuntimeError(), math.nan, None], ids=repr)
def test_two_slips_of_the_scorer_are_forgiven(slip):
    assert score(0.5) == score(slip, slip, 0.5) == (0.5, None)


def test_the_third_counts():
    assert score(*[ValueError()] * 3) == score(*[math.nan] * 3) == (0, "answer")
    with pytest.raises(Unmeasurable, match="The suite is broken"):
        score(*[RuntimeError()] * 3)


def test_training_goes_through_every_row_before_it_repeats_one():
    rows = task(distinct_problems=5)
    first, second = (training_seeds(rows, 0, cycle, 3, examined=False) for cycle in (1, 2))
    assert sorted(first + second[:2]) == [0, 1, 2, 3, 4]
    assert second[2] == first[0]
    # `best-round` chooses on the rows that training reaches last.
    assert selection_seeds(rows, 0, 2) == [second[1], second[0]]


def test_an_endless_task_has_other_problems_for_each_purpose_cycle_and_seed():
    drawn = []
    for seed in (0, 1):
        drawn += training_seeds(task(), seed, 1, 5, examined=True)
        drawn += training_seeds(task(), seed, 2, 5, examined=True)
        drawn += exam_seeds(task(), seed, 5, practised=True)
        drawn += selection_seeds(task(), seed, 5)
    assert len(set(drawn)) == 40


@given(
    size=st.integers(2, 40),
    seed=st.integers(0, 1000),
    cycle=st.integers(1, 30),
    count=st.integers(1, 50),
)
def test_an_exam_never_has_a_row_that_training_draws(size, seed, cycle, count):
    rows = task(distinct_problems=size)
    exam = exam_seeds(rows, seed, count, practised=True)
    training = training_seeds(rows, seed, cycle, count, examined=True)
    assert set(exam).isdisjoint(training)
    assert len(exam) == len(set(exam)) == min(count, size // 2)
    assert len(training) == len(set(training)) == min(count, size - size // 2)
