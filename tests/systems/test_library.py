import itertools
import pickle
import random
import subprocess
import sys
from statistics import mean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench import BudgetExhausted
from pytest_rsibench.suites.lists import PRIMITIVES, run
from pytest_rsibench.suites.programs import ProgramTask, suite
from pytest_rsibench.systems import LibraryLearner
from pytest_rsibench.systems._library import mine, rewrite
from pytest_rsibench.systems._search import Search, expand


def draw(tasks, first_seed):
    seeds = range(first_seed, first_seed + suite.problems)
    drawn = [(task, *task.generate(seed)) for seed in seeds for task in tasks]
    return [SimpleNamespace(task=task, input=shown, hidden=hidden) for task, shown, hidden in drawn]


class Practice:
    """The contract's practice, in this process."""

    def __init__(self, cycle, budget=suite.budget):
        self.cycle = cycle
        self.remaining = budget
        self.problems = draw(suite.train, 100 * cycle)
        self.goals = []

    def charge(self):
        if not self.remaining:
            raise BudgetExhausted
        self.remaining -= 1

    def score(self, problem, answer):
        self.charge()
        return problem.task.evaluate(answer, problem.hidden)

    def propose(self, goal):
        self.charge()
        try:
            self.goals.append(suite.goal_task(goal))
        except ValueError:
            return []
        return draw(self.goals[-1:], 100 * self.cycle)


def restored(state, seed=0):
    learner = LibraryLearner(seed)
    learner.set_state(state)
    return learner


def train(learner, cycles):
    for cycle in cycles:
        learner.modify(Practice(cycle))
    return learner


def exam(learner):
    return mean(p.task.evaluate(learner.solve(p), p.hidden) for p in draw(suite.heldout, 0))


def stored(learner):
    return {part: pickle.dumps(value) for part, value in learner.get_state().items()}


def examples_of(program, seed=0):
    return ProgramTask("any", (tuple(program),)).generate(seed)[0]


@pytest.fixture(scope="module")
def trained():
    return train(LibraryLearner(0), range(1, 4)).get_state()


def test_training_helps_on_held_out_tasks_and_the_library_is_why(trained):
    assert 0 < exam(LibraryLearner(0)) < 0.5 < exam(restored(trained))
    assert exam(restored({**trained, "library": ()})) < 0.5


def test_every_part_has_a_level_and_is_learned(trained):
    first = LibraryLearner(0).get_state()
    assert {part for part in first if trained[part] != first[part]} == set(LibraryLearner.levels)


@pytest.mark.parametrize("seed", range(3))
def test_a_restored_state_continues_identically(seed):
    learner = train(LibraryLearner(seed), [1, 2])
    parts = stored(learner)
    copy = restored({part: pickle.loads(data) for part, data in parts.items()}, seed)
    assert stored(copy) == parts
    assert stored(train(copy, [3, 4])) == stored(train(learner, [3, 4]))


def test_solving_leaves_the_state_alone(trained):
    learner = restored(trained)
    before = stored(learner)
    exam(learner)
    assert stored(learner) == before


@pytest.mark.parametrize(
    "denied", [parts for n in (1, 2) for parts in itertools.combinations(LibraryLearner.levels, n)]
)
def test_it_learns_on_from_any_mix_of_first_and_trained_parts(trained, denied):
    first = LibraryLearner(0).get_state()
    learner = restored({**trained, **{part: first[part] for part in denied}})
    assert exam(train(learner, [4])) > exam(LibraryLearner(0))


@pytest.mark.parametrize("budget", [5, 20])
def test_it_spends_a_small_budget_and_stops_in_time_to_learn(budget):
    learner, practice = LibraryLearner(0), Practice(1, budget)
    learner.modify(practice)
    assert practice.remaining == 0
    assert learner.get_state()["solved"]


def test_it_learns_nothing_from_answers_that_score_badly():
    learner, practice = LibraryLearner(0), Practice(1)
    practice.score = lambda problem, answer: 0.8
    learner.modify(practice)
    assert stored(learner) == stored(LibraryLearner(0))


def test_it_sets_itself_different_valid_goals(trained):
    learner, practices = restored(trained), [Practice(cycle) for cycle in range(4, 9)]
    for practice in practices:
        learner.modify(practice)
    assert len({goal.name for practice in practices for goal in practice.goals}) > 1


def test_the_search_finds_every_short_program():
    search, rng = Search(dict.fromkeys(PRIMITIVES, 1.0), effort=1000), random.Random(0)
    for seed in range(100):
        examples = examples_of(rng.choices(list(PRIMITIVES), k=rng.randint(1, 3)), seed)
        assert suite.train[0].evaluate(search.find(examples), examples) == 1


@given(
    st.lists(st.sampled_from([*PRIMITIVES, "tail"]), max_size=5),
    st.lists(st.lists(st.integers(0, 9), max_size=8), min_size=1, max_size=2),
)
def test_the_search_gives_what_trying_every_node_in_order_would(program, lists):
    examples = [(digits, run(program, bytes(digits))) for digits in lists]
    search = Search({**dict.fromkeys(PRIMITIVES, 1), "tail swap tail": 2}, effort=300)
    programs = (expand(node.solution) for node in search._nodes)
    right = (p for p in programs if all(run(p, bytes(x)) == y for x, y in examples))
    assert search.find(examples) == next(right, None)


def test_the_effort_bounds_the_search_and_the_weights_order_it():
    examples = examples_of(["tail"] * 3)
    assert Search({"tail": 9, "deal": 1}, effort=3).find(examples) == ("tail",) * 3
    assert Search({"tail": 9, "deal": 1}, effort=2).find(examples) is None
    assert Search({"tail": 1, "deal": 9}, effort=3).find(examples) is None


def test_a_run_is_mined_once_three_different_programs_share_it():
    programs = [("deal", "tail"), ("sort", "deal", "tail"), ("deal", "tail", "swap")]
    assert mine(programs, []) == ["deal tail"]
    assert mine(programs[:2] * 5, []) == []
    assert mine(programs, ["deal tail"]) == []


def test_rewriting_prefers_the_longest_operator():
    program = ("deal", "tail", "swap", "sort", "deal", "tail")
    library = ["deal tail", "deal tail swap"]
    assert rewrite(program, library) == ("deal tail swap", "sort", "deal tail")


@pytest.mark.parametrize(
    ("code", "module"),
    [
        ("import pytest_rsibench.systems", "pytest_rsibench.systems._library"),
        ("from pytest_rsibench.systems import LibraryLearner", "pytest_rsibench.suites.programs"),
    ],
    ids=["systems-load-on-first-use", "the-learner-never-sees-the-tasks"],
)
def test_imports(code, module):
    script = f"{code}; import sys; print(*sys.modules)"
    assert module not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
