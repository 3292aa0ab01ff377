"""Problems are known by their content, and tasks by their problems."""

import itertools
import pickle
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench import Suite
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.problems.identity import SuiteInputs, check_splits, content_id, inputs_id


def problem(given, expected="yes", task="one"):
    return DrawnProblem(SimpleNamespace(name=task), pickle.dumps(given, 5), expected)


def task(name, rows):
    return SimpleNamespace(
        name=name,
        distinct_problems=len(rows),
        generate=lambda seed: (rows[seed], "yes"),
        evaluate=lambda answer, expected: answer == expected,
    )


def test_ids_are_those_that_stored_records_hold():
    # These come from version 0.3. A baseline is paired with a later run by them.
    assert content_id(problem("What is 2 + 2?", "4")) == "543f02d3f28bc9be"
    assert content_id(problem({"b": [1, 2.5], "a": {"x", "y"}}, None)) == "2912307de9ccf587"
    assert inputs_id([problem("a"), problem("b")]) == "e434286ed50c6094"


def test_an_id_ignores_case_spacing_the_form_of_accents_and_the_task():
    one = problem(["Caf\u00e9  au\nlait "], "YES")
    other = problem(["cafe\u0301 au lait"], "yes", task="other")
    assert content_id(one) == content_id(other)
    assert inputs_id([one]) != inputs_id([other])


def test_an_id_depends_on_the_input_its_order_and_the_expected_answer():
    problems = [problem([1, 2]), problem([2, 1]), problem([1, 2], "no"), problem(["1", "2"])]
    assert len(set(map(content_id, problems))) == 4


@given(st.dictionaries(st.text(), st.integers() | st.text()), st.randoms(use_true_random=False))
def test_an_id_ignores_the_order_of_a_dict(fields, random):
    items = list(fields.items())
    random.shuffle(items)
    assert content_id(problem(dict(items))) == content_id(problem(fields))


def test_where_the_expected_answer_cannot_be_hashed_the_task_s_name_stands_in():
    first, second = threading.Lock(), threading.Lock()
    assert content_id(problem("a", first)) == content_id(problem("a", second))
    assert content_id(problem("a", first)) != content_id(problem("b", first))
    assert content_id(problem("a", first)) != content_id(problem("a", first, task="other"))


def test_a_suite_s_task_is_recognized_under_another_name():
    inputs = SuiteInputs(Suite("letters", [task("train", "abcd")], [task("held", "efgh")]))
    assert inputs.include(task("disguised", "efgh"))
    assert not inputs.include(task("held", "ijkl"))


def test_splits_may_share_half_of_their_problems_but_no_more():
    train = [task("first", "abcd"), task("same", "abcd")]
    check_splits(Suite("letters", train, [task("held", "cdef")]))
    with pytest.raises(InputError, match="train task 'first' and the heldout task 'held' give"):
        check_splits(Suite("letters", train, [task("held", "bcde")]))


def test_a_task_must_give_the_same_problem_for_the_same_seed():
    counter, drifting = itertools.count(), task("drifting", "ab")
    drifting.generate = lambda seed: (next(counter), "yes")
    with pytest.raises(InputError, match="'drifting' gave two different inputs"):
        check_splits(Suite("letters", [drifting], [task("held", "cd")]))


def test_a_shifted_task_needs_two_problems():
    suite = Suite("letters", [task("train", "a")], [task("held", "b")], shifted=[task("one", "c")])
    with pytest.raises(InputError, match="shifted task 'one' has one problem"):
        check_splits(suite)
