"""The problems that one seed trains on and is examined on."""

import pickle
from collections import Counter
from dataclasses import dataclass

import pytest

from pytest_rsibench import Suite
from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import BrokenSuite
from pytest_rsibench.plan.plan import Sizes
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.identity import SuiteInputs


@dataclass
class Rows:
    """Its inputs are (topic, row)."""

    name: str
    topic: str
    distinct_problems: int = 8

    def generate(self, seed):
        return (self.topic, seed), seed

    def evaluate(self, answer, expected):
        return answer == expected


ADD, SUB, HELD, SHIFT = (Rows(name, name) for name in ("add", "sub", "held", "shift"))


def curriculum(seed=0, problems=3, train=(ADD, SUB), goal_task=lambda goal: Rows(*goal)):
    suite = Suite("rows", train, [HELD], shifted=[SHIFT], goal_task=goal_task)
    return Curriculum(SuiteInputs(suite), Sizes(cycles=2, budget=10, problems=problems), seed)


def inputs(problems):
    return [pickle.loads(problem.input) for problem in problems]


def topics(problems):
    return [topic for topic, _ in inputs(problems)]


def test_training_moves_to_the_shifted_task_after_its_last_cycle():
    counts = [Counter(topics(curriculum().batch(Batch(cycle)))) for cycle in (1, 2, 3)]
    assert counts == [{"add": 3, "sub": 3}, {"add": 3, "sub": 3}, {"shift": 3}]


def test_a_batch_depends_on_the_seed_and_not_on_the_order_of_the_suite_s_tasks():
    batch = inputs(curriculum().batch(Batch(1)))
    assert inputs(curriculum(train=(SUB, ADD)).batch(Batch(1))) == batch
    assert inputs(curriculum(seed=1).batch(Batch(1))) != batch


def test_a_problem_s_position_does_not_tell_its_task():
    first = {topics(curriculum(seed).batch(Batch(1)))[0] for seed in range(20)}
    assert first == {"add", "sub"}


def test_only_a_task_that_is_also_practised_is_halved():
    whole = curriculum(problems=8)
    assert sorted(whole.exam(HELD)) == list(range(8))
    practised = [row for _, row in inputs(whole.batch(Batch(3)))]
    assert len(practised) == 4
    assert sorted(practised + whole.exam(SHIFT)) == list(range(8))


@pytest.mark.parametrize("problems", [1, 3])
def test_the_placebo_goes_by_another_problem_of_the_same_task(problems):
    own = curriculum(problems=problems)
    for position, problem in enumerate(own.batch(Batch(1))):
        other = own.other_problem(Batch(1), position)
        assert other.task.name == problem.task.name
        assert other.input != problem.input


def test_a_goal_is_practised_on_one_half_and_examined_on_the_other():
    own, goal = curriculum(problems=8), plain_data.pack(["mul", "mul"])
    batch = own.batch(Batch(1, goal))
    assert topics(batch) == ["mul"] * 4
    practised = [row for _, row in inputs(batch)]
    assert sorted(practised + own.exam(own.goal_task(goal))) == list(range(8))


@pytest.mark.parametrize(
    "goal",
    [5, ["held", "mul"], ["disguised", "held"], ["mul", "mul", 1]],
    ids=["malformed", "a name of the suite's", "problems of the suite's", "one problem"],
)
def test_an_invalid_goal_has_no_problems(goal):
    assert curriculum().batch(Batch(1, plain_data.pack(goal))) == []


def test_a_goal_function_that_returns_no_task_breaks_the_suite():
    with pytest.raises(BrokenSuite, match="has no name"):
        curriculum(goal_task=lambda goal: None).goal_task(plain_data.pack("mul"))
