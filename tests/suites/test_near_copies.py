"""Rows that repeat under another id are one problem, and a template's rows are not."""

import json
import random
import string

import pytest

from pytest_rsibench.suites.data import from_rows

TABLE = """
class Table:
    def __init__(self): self.seen = {}
    def modify(self, practice):
        for one in practice.problems:
            self.seen[one.input.partition(": ")[2]] = practice.expected(one)
    def solve(self, problem): return self.seen.get(problem.input.partition(": ")[2], "none")
    def get_state(self): return {"seen": dict(self.seen)}
    def set_state(self, state): self.seen = dict(state["seen"])
"""
RUN = (
    *("rsibench", "--rsi-system=table:Table", "--rsi-suite=tickets.jsonl", "--rsi-axes=none"),
    *("--rsi-seeds=3", "--rsi-cycles=1", "--rsi-problems=100"),
)


def tickets(texts, copies, seed=0):
    draw = random.Random(seed)
    rows = []
    for _ in range(texts):
        text, label = "".join(draw.choices(string.ascii_lowercase, k=12)), draw.choice("ABC")
        for _ in range(copies):
            rows.append({"input": f"Ticket T-{len(rows)}x: {text}", "expected": label})
    return rows


def texts_of(tasks):
    return {given.partition(": ")[2] for task in tasks for given, _ in task.rows}


def write(project, rows):
    project.makepyfile(table=TABLE)
    (project.path / "tickets.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("answers", "grouped"),
    [("AA", 2), ("AB", 0), ("AABC", 4), ("AABCD", 0), ("A" * 10, 10), ("A" * 11, 0)],
)
def test_two_to_ten_rows_of_which_half_share_an_answer_are_a_group(answers, grouped):
    rows = [{"input": f"Order {n} is late", "expected": one} for n, one in enumerate(answers)]
    assert from_rows(rows + tickets(5, 1))._data.near_copies == grouped


def test_no_text_is_on_both_sides_whatever_the_order_of_the_rows():
    rows = tickets(30, 4)
    suite = from_rows(rows)
    assert len(texts_of(suite.heldout)) == 9
    assert not texts_of(suite.heldout) & texts_of(suite.train)
    assert from_rows(rows[::-1]).heldout[0].rows == suite.heldout[0].rows


def test_a_column_of_groups_overrides_it():
    rows = [row | {"id": number} for number, row in enumerate(tickets(30, 4))]
    suite = from_rows(rows, group="id")
    assert texts_of(suite.heldout) & texts_of(suite.train)


@pytest.mark.parametrize("tasks", [1, 2])
def test_a_file_that_grouping_would_leave_with_no_exam_stays_apart(tasks):
    rows = [row | {"task": row["input"][-12:]} for row in tickets(tasks, 6)]
    assert from_rows(rows)._data.rows == {"train": 4 * tasks, "heldout": 2 * tasks}


def test_a_digit_does_not_mask_a_sentence_that_has_no_spaces():
    rows = [{"input": text, "expected": "是"} for text in ("我有3个苹果", "他跑了5公里", "你好")]
    assert from_rows(rows)._data.near_copies == 0


def test_the_copies_that_a_given_split_divides_have_leaked(project, run):
    rows = [row | {"split": ("train", "test")[n % 2]} for n, row in enumerate(tickets(5, 2))]
    rows += [row | {"split": "test"} for row in tickets(10, 1, seed=1)]
    write(project, rows)
    done = run(*RUN)
    assert done.record["adjustments"] == {"leak": 3 * 5}
    assert done.record["contrasts"]["improves"]["difference"] == 0
    assert "as near copies of training rows do" in done.text


@pytest.mark.slow
def test_a_lookup_table_gains_nothing_and_a_baseline_keeps_its_split(project, run):
    write(project, tickets(30, 4))
    record = run(*RUN).record
    assert record["contrasts"]["improves"]["difference"] == 0
    assert run(*RUN, "--rsi-resume").record["settings"]["data"] == record["settings"]["data"]

    del record["settings"]["data"]["near_copies"]  # As in a record of an earlier release.
    (project.path / "old.json").write_text(json.dumps(record))
    apart = run(*RUN, "--rsi-baseline=old.json")
    assert apart.record["settings"]["data"]["near_copies"] == 0
    assert apart.record["contrasts"]["improves"]["difference"] > 0.5
    assert "to keep an earlier run's split" in apart.text
    assert run(*RUN, "--rsi-resume").record["settings"]["data"] == apart.record["settings"]["data"]
