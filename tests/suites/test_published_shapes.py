"""Nested files, options in columns, class labels, short floats, and rows that cannot be used."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pytest_rsibench import InputError
from pytest_rsibench.suites.data import from_file, from_rows


def rows_of(tasks):
    return [row for task in tasks for row in task.rows]


def every_row(suite):
    return rows_of([*suite.train, *suite.heldout])


def test_squad_s_questions_get_their_paragraph(tmp_path):
    def paragraph(n):
        found = {"question": "Who?", "answers": [{"text": f"Kim {n}", "answer_start": 0}]}
        return {"context": f"Kim {n} sails.", "qas": [found, {"question": "Why?", "answers": []}]}

    articles = [{"title": "Sea", "paragraphs": [paragraph(n), paragraph(n + 1)]} for n in (1, 3)]
    (tmp_path / "squad.json").write_text(json.dumps({"version": "2.0", "data": articles}))
    suite = from_file(tmp_path / "squad.json", input=["context", "question"], scorer="text")
    assert len(every_row(suite)) == 8
    for given, expected in every_row(suite):
        right = given["context"][:5] if given["question"] == "Who?" else ""
        assert [suite.train[0].evaluate(reply, expected) for reply in (right, "Jo")] == [1, 0]


@pytest.mark.parametrize("wrong", ["Incorrect Answer {}", "distractor{}"])
def test_a_right_answer_beside_wrong_ones_gives_options_in_a_seeded_order(wrong):
    rows = [
        {"Question": f"Twice {n}?", "Correct Answer": f"{2 * n} eggs"}
        | {wrong.format(k): f"{2 * n + k} eggs" for k in (1, 2, 3)}
        for n in range(80)
    ]
    suite = from_rows(rows, scorer="choice")
    letters = Counter()
    for given, expected in every_row(suite):
        [letter] = [x for x in "ABCD" if suite.train[0].evaluate(x, expected, given)]
        assert given["choices"]["ABCD".index(letter)] == expected
        letters[letter] += 1
    assert min(letters[letter] for letter in "ABCD") >= 10
    assert every_row(from_rows(rows[::-1], scorer="choice")) == every_row(suite)
    assert suite._data.notices == {}


@pytest.mark.parametrize(
    ("scorer", "bad"),
    [
        ("exact", {"expected": None}),
        ("exact", {"input": " "}),
        ("exact", {"split": "tset"}),
        ("number", {"expected": "many"}),
        ("numeric", {"expected": "n/a"}),
        ("choice", {"expected": "30"}),
    ],
)
def test_a_refusal_offers_to_drop_the_row(scorer, bad):
    rows = [
        {"input": f"q{n}", "expected": "1", "split": ("train", "test")[n % 2]} for n in range(6)
    ]
    rows[3] |= bad
    with pytest.raises(InputError, match=r'(?s)row 4: .*invalid="drop"\)$'):
        from_rows(rows, scorer=scorer)
    suite = from_rows(rows, scorer=scorer, invalid="drop")
    assert sorted(given for given, _ in every_row(suite)) == ["q0", "q1", "q2", "q4", "q5"]
    assert suite._data.notices == {
        "rows-dropped": "1 row cannot be used, and is left out: rows, row 4."
    }


def test_a_file_with_no_usable_row_is_still_refused():
    rows = [{"input": n, "expected": "many"} for n in range(3)]
    with pytest.raises(InputError, match="no single final number"):
        from_rows(rows, scorer="number", invalid="drop")


GLUE = {"train": [0, 1, 0, 1], "validation": [0, 1, 0], "test": [-1] * 5}


def columns(split, labels):
    return {"sentence": [f"{split} {n}" for n in range(len(labels))], "label": labels}


def check_glue(suite):
    assert [given for given, _ in rows_of(suite.heldout)] == [f"validation {n}" for n in range(3)]
    assert "The 5 test rows are left out" in suite._data.notices["rows-dropped"]


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["exact", "text", "answer", "numeric", "choice"])
def test_a_class_label_matches_by_name_and_by_number(scorer, tmp_path):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["negative", "positive"])
    features = datasets.Features(sentence=datasets.Value("string"), label=label)
    splits = {s: datasets.Dataset.from_dict(columns(s, x), features) for s, x in GLUE.items()}
    files = {split: tmp_path / f"{split}.parquet" for split in splits}
    for split, rows in splits.items():
        rows.to_parquet(files[split])
    stored = from_file(files.pop("train"), scorer=scorer, **files)
    for suite in (from_rows(datasets.DatasetDict(splits), scorer=scorer), stored):
        check_glue(suite)
        [task] = suite.heldout
        given, expected = task.generate(0)
        answers = "negative", 0, "0", "positive", 1
        assert [task.evaluate(answer, expected, given) for answer in answers] == [1, 1, 1, 0, 0]

    some = datasets.Dataset.from_dict(columns("all", [0, 1, -1, 0]), features)
    with pytest.raises(InputError, match="row 3: the label is -1, for none"):
        from_rows(some, scorer=scorer)
    assert len(every_row(from_rows(some, scorer=scorer, invalid="drop"))) == 3


def test_an_unlabelled_test_split_is_known_without_the_names_too():
    check_glue(from_rows({s: pd.DataFrame(columns(s, labels)) for s, labels in GLUE.items()}))


def test_a_float32_is_the_number_that_was_stored(tmp_path):
    values = [6.1, 0.3, 1234.56, 1e-7]
    frame = pd.DataFrame({"input": list("abcd"), "expected": np.float32(values)})
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "rows.parquet")
    scalars = [{"input": x, "expected": np.float32(y)} for x, y in zip("abcd", values, strict=True)]
    suites = [from_rows(rows) for rows in (frame, pa.Table.from_pandas(frame), scalars)]
    for suite in (*suites, from_file(tmp_path / "rows.parquet")):
        assert [expected for _, expected in sorted(every_row(suite))] == values

    exact = float(np.float32(6.1))
    doubles = pa.table({"input": ["a", "b"], "expected": [exact, exact]})
    assert {expected for _, expected in every_row(from_rows(doubles))} == {exact}
