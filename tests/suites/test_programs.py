import itertools
import random

import pytest

from pytest_rsibench.suites.lists import PRIMITIVES, run
from pytest_rsibench.suites.programs import goal_task, suite

TASKS = [*suite.train, *suite.heldout, *suite.shifted]
GOAL = ("deal", "accumulate", "deal", "triple")

each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("reverse", [4, 0, 9, 1, 3]),
        ("rotate", [1, 9, 0, 4, 3]),
        ("swap", [1, 3, 9, 0, 4]),
        ("deal", [3, 9, 4, 1, 0]),
        ("tail", [1, 9, 0, 4]),
        ("sort", [0, 1, 3, 4, 9]),
        ("increment", [4, 2, 0, 1, 5]),
        ("triple", [9, 3, 7, 0, 2]),
        ("accumulate", [3, 4, 3, 3, 7]),
    ],
)
def test_primitive(name, result):
    assert list(run([name], bytes([3, 1, 9, 0, 4]))) == result
    assert run([name], b"") == b""


@each_task
def test_a_problem_depends_on_its_seed_alone(task):
    problems = [task.generate(seed) for seed in range(20)]
    assert problems == [task.generate(seed) for seed in range(20)]
    assert len(set(problems)) == 20


@each_task
def test_one_program_explains_both_the_visible_and_the_hidden_examples(task):
    for seed in range(20):
        visible, hidden = task.generate(seed)
        assert not set(visible) & set(hidden)
        assert any(task.evaluate(program, visible + hidden) == 1 for program in task.programs)


def test_no_program_of_one_split_behaves_like_one_of_another():
    rng = random.Random(0)
    lists = [bytes(rng.choices(range(10), k=rng.randint(7, 10))) for _ in range(20)]
    splits = [
        {tuple(run(program, xs) for xs in lists) for task in split for program in task.programs}
        for split in (suite.train, suite.heldout, suite.shifted)
    ]
    for one, other in itertools.combinations(splits, 2):
        assert not one & other


def test_the_score_is_the_share_of_hidden_examples_that_are_right():
    hidden = (((2, 1), (1, 2)), ((1, 2), (1, 2)), ((3, 1), (1, 3)), ((5, 4), (4, 5)))
    scores = [TASKS[0].evaluate(answer, hidden) for answer in (["sort"], ("reverse",), [])]
    assert scores == [1, 0.75, 0.25]


@pytest.mark.parametrize("value", [None, 3, "sort", "", {"sort"}, [["sort"]], [1], ["srot"]])
def test_a_malformed_answer_or_goal_is_refused(value):
    _, hidden = TASKS[0].generate(0)
    with pytest.raises(ValueError, match="primitive"):
        TASKS[0].evaluate(value, hidden)
    with pytest.raises(ValueError, match="primitive"):
        goal_task(value)


def test_a_goal_solves_its_own_task():
    task = goal_task(GOAL)
    assert task.evaluate(GOAL, task.generate(0)[1]) == 1
    assert task.evaluate(GOAL[:-1], task.generate(0)[1]) == 0


def test_a_goal_is_named_after_what_it_does():
    task, respelled = goal_task(GOAL), goal_task(["triple", "swap", "swap", *GOAL[:-1]])
    assert respelled.name == task.name
    assert respelled.generate(0) == task.generate(0)
    assert goal_task(GOAL[:-1]).name != task.name


@each_task
def test_a_goal_that_is_a_task_in_disguise_is_refused(task):
    rng = random.Random(0)
    for program in task.programs:
        cut = rng.randint(0, len(program))
        with pytest.raises(ValueError, match=r"part of a task|trivial"):
            goal_task((*program[:cut], "reverse", "reverse", *program[cut:]))


@pytest.mark.parametrize(
    "goal",
    [[], ["swap", "swap"], ["deal", "sort"], ["tail"] * 10, *([name] for name in PRIMITIVES)],
)
def test_a_trivial_goal_is_refused(goal):
    with pytest.raises(ValueError, match="trivial"):
        goal_task(goal)
