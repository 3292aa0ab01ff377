import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.plan.suite_source import find_suite
from pytest_rsibench.suites.data import from_file

ROWS = [f"{n},{2 * n}" for n in range(1, 21)]

DOUBLER = """
from pathlib import Path

DATA = Path(__file__).with_name("tasks.csv")

class Doubler:
    suite = "tasks.csv"
    factor = 0

    def modify(self, practice):
        problem = practice.problems[0]
        self.factor = float(practice.expected(problem)) / float(problem.input)

    def solve(self, problem):
        return self.factor * float(problem.input)

    def get_state(self):
        return {"factor": self.factor}

    def set_state(self, state):
        self.factor = state["factor"]

class Reader(Doubler):
    suite = DATA

    def modify(self, practice):
        DATA.read_text()
"""
SMALL = ("rsibench", "--rsi-seeds=1", "--rsi-cycles=2")


@pytest.fixture
def read(tmp_path):
    def read(text, file="tasks.csv", **options):
        (tmp_path / file).write_text(text)
        return from_file(tmp_path / file, **options)

    return read


def contents(suite):
    return {
        task.name: [task.generate(index) for index in range(task.distinct_problems)]
        for split in SPLITS
        for task in getattr(suite, split)
    }


@pytest.mark.slow
def test_a_factory_names_its_file_and_a_changed_file_is_not_resumed(project, run):
    project.makepyfile(doubler=DOUBLER)
    file = project.makefile(".csv", tasks="\n".join(["input,expected", *ROWS]))
    options = (*SMALL, "--rsi-system=doubler:Doubler", "--rsi-axes=itq")
    for done in (run(*options), run(*options, "--rsi-resume", f"--rsi-suite={file}")):
        assert (done.code, done.score("itq"), done.record["suite"]) == (0, 1, "tasks.csv:exact")
    file.write_text(file.read_text() + "\n50,100")
    changed = run(*options, "--rsi-resume")
    assert changed.code == 4
    assert "tasks.csv" in changed.text


def test_the_system_cannot_read_the_file_and_a_bad_file_is_a_usage_error(project, run):
    project.makepyfile(doubler=DOUBLER)
    project.makefile(".csv", tasks="\n".join(["input,expected", *ROWS]), bad="input,expected\na,b")
    options = (*SMALL, "--rsi-system=doubler:Reader", "--rsi-axes=ssm")
    done = run(*options)
    assert "violation" in {failure["kind"] for failure in done.record["failures"]}
    bad = run(*options, "--rsi-suite=bad.csv:numeric")
    assert bad.code == 4
    assert "line 2: expected is 'b', not a finite number" in bad.text


def test_a_file_of_the_project_is_found_in_a_copy_of_the_project(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "tasks.csv").write_text("\n".join(["input,expected", *ROWS]))
    monkeypatch.chdir(home)
    source = find_suite(str(home / "tasks.csv"), {})
    copy = shutil.copytree(home, tmp_path / "copy")
    assert source.load(copy).files == (copy / "tasks.csv",)
    assert find_suite("pkg.csv:suite", {}).data_file is None


@given(st.permutations([*ROWS, *ROWS[:3]]))
def test_the_split_ignores_order_and_repeats(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "order.csv"
    found = []
    for lines, seed in ((ROWS, 0), (rows, 0), (rows, 1)):
        path.write_text("\n".join(["input,expected", *lines]))
        found.append(contents(from_file(path, seed=seed)))
    assert found[0] == found[1] != found[2]
    assert len(found[1]["heldout"]) == 6
    assert sorted(map(",".join, found[1]["train"] + found[1]["heldout"])) == sorted(ROWS)


def test_synonyms_tasks_and_splits(read):
    text = "Title\nQuestion;Answer;Task;Split\na; 1;Add;Train\nb;2;add;test\nc;3;mul;held-out\n"
    assert contents(read(text)) == {
        "add-train": [("a", "1")],
        "add-heldout": [("b", "2")],
        "mul-heldout": [("c", "3")],
    }


def test_named_columns_json_values_and_a_custom_scorer(read):
    text = '{"task": [1], "y": 4, "set": "train"}\n{"task": " b", "y": 2, "set": "test"}'
    suite = read(
        text, "t.jsonl", input="task", expected="y", split="set", scorer=lambda a, e: a / e
    )
    assert contents(suite) == {"train": [([1], 4)], "heldout": [(" b", 2)]}
    assert suite.train[0].evaluate(1, 4) == 0.25


def test_scorers(read):
    judge = read("input,expected\na,x\nb,y").train[0].evaluate
    right = [(" Paris\n", "Paris"), (4.0, "4"), ("4", 4), (np.int64(4), "4"), ((1, 2), [1, 2])]
    wrong = [("paris", "Paris"), ("4.0", "4"), (5, "4"), (None, "Paris")]
    assert [judge(*pair) for pair in right + wrong] == [1] * len(right) + [0] * len(wrong)
    text = "input;expected;split\na;1.234;train\nb;2;test"
    (task,) = read(text, scorer="numeric", decimal="comma", tolerance=0.5).train
    assert [task.evaluate(answer, task.generate(0)[1]) for answer in ("1234.4", 1235)] == [1, 0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("input,expected,split\na,1,train\nb,2,test\na ,1,test", {}, "lines 2 and 4.*split"),
        ("input,expected\na,1\na,2", {}, "lines 2 and 3.*expected '1' and '2'"),
        ("input,expected,split\na,1,train\nb,2,", {}, "line 3: split is empty"),
        ("input,expected,split\na,1,train\nb,2,extra", {}, "line 3: split is 'extra'"),
        ("input,expected,split\na,1,train", {}, "no heldout row"),
        ("input,expected,split\na b,1,train\na\xa0b,1,test", {}, "lines 2 and 3"),
        ("input,expected\na,1\nb,2\nTotal,3", {}, "line 4: 'Total' looks like a total"),
        ("input,answer,label\na,1,2", {}, "could be 'answer' and 'label'"),
        ("input;expected\na;0,5\nb;2", {}, "tasks.csv:numeric or tasks.csv:exact"),
        ("input,expected\na,1.234\nb,2", {"scorer": "numeric"}, 'decimal="point"'),
        ("input,expected\na,1", {"scorer": "numerical"}, "Did you mean 'numeric'"),
        ("input,expected\na,1", {"split": "fold"}, "no column 'fold'"),
        ("input,expected\na,1", {"tolerance": 1}, 'Add scorer="numeric"'),
    ],
)
def test_what_cannot_be_read_is_named(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_column_is_named_by_text(tmp_path):
    with pytest.raises(InputError, match="Give the name of one column"):
        from_file(tmp_path / "tasks.csv", input=3)
