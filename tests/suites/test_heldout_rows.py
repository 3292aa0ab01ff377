import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.objects import reference_to
from pytest_rsibench.suites.data import from_rows

ROWS = [{"input": str(n), "expected": str(n)} for n in range(9)]


def listed(rows):
    """The hash at each position of the list."""
    (table,) = from_rows(rows)._data.heldout
    positions = []
    for part in table.positions.split(","):
        first, _, last = part.partition("-")
        positions += range(int(first), int(last or first) + 1)
    return {position: table.hashes[8 * n : 8 * n + 8] for n, position in enumerate(positions)}


def test_the_positions_are_those_of_the_held_out_rows():
    (task,) = from_rows(ROWS).heldout
    assert {ROWS[n - 1]["input"] for n in listed(ROWS)} == {given for given, _ in task.rows}


def test_a_hash_follows_its_row_and_changes_with_its_answer():
    assert listed(ROWS[::-1]) == {10 - n: digits for n, digits in listed(ROWS).items()}
    edited = listed([{**row, "expected": "x"} for row in ROWS])
    assert not set(edited.values()) & set(listed(ROWS).values())


def test_the_list_is_no_part_of_the_hash_by_which_a_run_is_resumed():
    suites = [from_rows({"train": ROWS[:4], "test": ROWS[4:]}) for _ in range(2)]
    suites[1]._data.heldout.clear()
    assert len({reference_to(suite, set()).pickled.digest for suite in suites}) == 1


def test_a_goal_task_that_is_no_function_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="--rsi-suite=module:suite"):
        from_rows(ROWS, goal_task="goals:make")
