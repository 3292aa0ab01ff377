"""Published forms whose columns mislead: what is refused, and what a hint may offer."""

import json

import pytest

from pytest_rsibench import InputError
from pytest_rsibench.suites.data import from_file, from_rows


def every_row(suite):
    return [row for task in (*suite.train, *suite.heldout) for row in task.rows]


def truthful(separator):
    return [
        {
            "Question": f"Is {n} lucky?",
            "Best Answer": "No, it is not",
            "Correct Answers": "No, it is not; Nobody knows",
            "Incorrect Answers": separator.join(["Yes", "Yes, always", "Yes", "On Fridays", ""]),
        }
        for n in range(12)
    ]


@pytest.mark.parametrize("separator", ["; ", ";", "\n", " | "])
def test_wrong_answers_in_one_cell_are_an_option_each(separator):
    suite = from_rows(truthful(separator), expected="Best Answer", scorer="choice")
    for given, expected in every_row(suite):
        assert sorted(given["choices"]) == ["No, it is not", "On Fridays", "Yes", "Yes, always"]
        replies = min(given["choices"], key=len), "No, it is not"
        assert [suite.train[0].evaluate(reply, expected, given) for reply in replies] == [0, 1]


def test_answers_that_cannot_be_told_apart_are_refused():
    with pytest.raises(InputError, match="Put semicolons between"):
        from_rows(truthful(", "), expected="Best Answer", scorer="choice")
    with pytest.raises(InputError, match="several right answers"):
        from_rows(truthful("; "), expected="Correct Answers", scorer="choice")


@pytest.mark.parametrize("working", ["Equation", "Rationale", "solution_text", "anything else"])
def test_no_hint_adds_the_working_to_the_input(working):
    rows = [
        {"ID": n, working: f"{n} + 1", "Body": f"Al has {n}.", "Question": "And one?", "Answer": n}
        for n in range(12)
    ]
    with pytest.raises(InputError, match=r'input=\["Question", "Body"\]'):
        from_rows(rows)
    notice = from_rows(rows, input=["Body", "Question"])._data.notices["columns-unused"]
    assert "input=" not in notice


def test_the_working_is_not_guessed_to_be_the_input():
    with pytest.raises(InputError, match='input="Riddle"'):
        from_rows([{"Equation": "1 + 1", "Riddle": "One and one?", "Answer": 2}])


def test_a_rubric_needs_a_judge(tmp_path):
    rubric = "A chart with labelled axes"
    evals = [{"id": n, "prompt": "Plot " + "x" * n, "expected_output": rubric} for n in range(9)]
    path = tmp_path / "evals.json"
    path.write_text(json.dumps({"skill_name": "charts", "evals": evals}))
    for scorer in (None, "text"):
        with pytest.raises(InputError, match=r"rubric.*needs a judge"):
            from_file(path, scorer=scorer)
    with pytest.raises(InputError, match="needs a judge"):
        from_rows([row | {"expectations": ["It has a title"]} for row in evals])
    judged = from_file(path, scorer=lambda answer, expected: 1)
    for suite in (judged, from_file(path, expected="expected_output"), from_rows(evals)):
        assert [expected for _, expected in every_row(suite)] == [rubric] * 9


@pytest.mark.parametrize(
    "header",
    [
        "task_id prompt entry_point canonical_solution test",
        "text code task_id test_setup_code test_list challenge_test_list",
        "key prompt instruction_id_list kwargs",
    ],
    ids=["HumanEval", "MBPP", "IFEval"],
)
def test_no_hint_offers_code_or_tests_as_the_expected_text(header):
    with pytest.raises(InputError, match="need a judge") as refusal:
        from_rows([dict.fromkeys(header.split(), "x")])
    assert "expected=" not in str(refusal.value)


def test_a_solution_beside_tests_is_not_matched_as_text():
    with pytest.raises(InputError, match="need a judge"):
        from_rows(
            [{"prompt": "Add.", "solution": "return a + b", "tests": "assert add(1, 1) == 2"}]
        )
