"""Data sets in the forms in which they are published. All the rows are made up."""

import gzip
import json
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.plan.suite_source import find_suite
from pytest_rsibench.suites.data import from_file, from_rows

NUMBERS = range(31, 43)
ROWS = [{"question": f"Straße {n}?", "answer": str(2 * n)} for n in NUMBERS]


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def table(header, row):
    return header + "\n" * bool(header) + "".join(f"{row(n)}\n" for n in NUMBERS)


def contents(suite):
    tasks = (task for split in SPLITS for task in getattr(suite, split))
    return {task.name: list(map(task.generate, range(task.distinct_problems))) for task in tasks}


def load(reference):
    return find_suite(reference, {}).load(Path.cwd())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(n):
    return [str(2 * n + (place - n) % 4) for place in range(4)]


# Each kind: the file, how it is named, a right answer and a near miss, as expressions of n.
KINDS = {
    "accepted-answers-list": (
        lines(
            {"input": f"Is {n} odd?", "target": ["yes", "odd"] if n % 2 else ["no"]}
            for n in NUMBERS
        ),
        *("t.jsonl", "'odd' if n % 2 else 'no'", "'no' if n % 2 else 'odd'"),
    ),
    "async-scorer": (
        table("input,expected", lambda n: f"Say {n},x"),
        "judge:suite",
        "f'Say {n}'",
        "'x'",
    ),
    "choices-dropped": (
        lines({"question": f"Twice {n}?", "choices": options(n), "answer": n % 4} for n in NUMBERS),
        *("t.jsonl:choice", "'ABCD'[given['choices'].index(str(2 * n))]", "str(2 * n + 1)"),
    ),
    "no-header": (
        table("", lambda n: ",".join([f"Twice {n}?", *options(n), "ABCD"[n % 4]])),
        't.csv(columns=["question", "A", "B", "C", "D", "answer"], scorer="choice")',
        *("next(k for k in given if given[k] == str(2 * n))", "'A, B, C or D'"),
    ),
    "scored-options": (
        json.dumps(
            {
                "keywords": ["a"],
                "examples": [
                    {"input": f"{n}", "target_scores": {f"x{n}": 1, "no": 0}} for n in NUMBERS
                ],
            },
            indent=1,
        ),
        *("t.json:choice", "'AB'[given['choices'].index(f'x{n}')]", "'A'"),
    ),
    "column-name-unknown": (
        lines({"input": f"Say {n}", "ideal": str(n)} for n in NUMBERS),
        "t.jsonl",
        "str(n)",
        "str(n + 1)",
    ),
    "exact-number-text": (
        table("input,expected", lambda n: f"Say {n},0{n}"),
        "t.csv:numeric",
        "str(n)",
        "f'{n}0'",
    ),
    "json-document": (
        json.dumps([{"input": f"Say {n}", "target": n} for n in NUMBERS], indent=1),
        "t.json",
        "str(n)",
        "n + 1",
    ),
    "numeric-answer-as-cell": (
        table("input,expected", lambda n: f'{n} tonnes,"{n * 10**6:,}"'),
        *("t.csv:numeric", "f'{n * 10**6:,}'", "f'{n * 10**3:,}'"),
    ),
    "numeric-big-integers": (
        table("input,expected", lambda n: f"{n} to the 9th,{n**9}"),
        "t.csv:numeric",
        "n**9",
        "n**9 + 1",
    ),
    "numeric-decorated-answer": (
        table("input,expected", lambda n: f"{n} pens,{3 * n}"),
        "t.csv:numeric",
        "f'${3 * n}.00'",
        "f'${3 * n}.01'",
    ),
    "validation-split": (
        table(
            "input,expected,split",
            lambda n: f"Say {n},{n},{('train', 'validation', 'test')[n % 3]}",
        ),
        *("t.csv", "n if n % 3 != 1 else 0", "n + 1"),
    ),
    "worked-solution-as-answer": (
        lines(
            {"question": f"{n} crates", "answer": f"6 each, so {n}*6.\n#### {6 * n}"}
            for n in NUMBERS
        ),
        *("t.jsonl:number", "f'There are {6 * n} jars.'", "f'{6 * n + 1} or {6 * n}'"),
    ),
    "wrong-column-taken": (
        table("question,answer,ground_truth", lambda n: f"{n} weeks,{5 * n},{7 * n}"),
        *('t.csv(expected="ground_truth")', "7 * n", "5 * n"),
    ),
    "instruction-dropped": (
        lines(
            {"instruction": f"Add {n}", "input": "" if n % 2 else "one", "output": n + 1 - n % 2}
            for n in NUMBERS
        ),
        *('t.jsonl(input=["instruction", "input"])', "n + bool(given['input'])", "n + 2"),
    ),
    "context-dropped": (
        table("context,question,answer", lambda n: f"Al is {n},Age?,{n}"),
        *('t.csv(input=["context", "question"])', "given['context'][-2:]", "given['context']"),
    ),
    "repeated-header": (
        table("input,expected", lambda n: f"Say {n},{n}\n\ufeffInput,expected"),
        "t.csv",
        "n",
        "'expected'",
    ),
    "cp1251": (
        table("input,expected", lambda n: f"столица {n},Москва").encode("cp1251"),
        't.csv(encoding="cp1251")',
        "'Москва'",
        "'Моск'",
    ),
    "mac-roman": (
        table("input,expected", lambda n: f"summer {n},été").encode("mac_roman"),
        't.csv(encoding="mac_roman")',
        "'été'",
        "'ete'",
    ),
}

AGENT = """
import re
from sums import Model

class Agent(Model):
    def solve(self, problem):
        given = problem.input
        n = int(re.search(r"\\d+", str(given))[0])
        return ({right}) if self.state["cycle"] else ({near})
"""
JUDGE = """
import asyncio
from pytest_rsibench.suites.data import from_file

async def judge(answer, expected, input):
    return await asyncio.sleep(0, answer == input)

suite = from_file("t.csv", scorer=judge)
"""
SMALL = "--rsi-system=agent:Agent", "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=none"


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_near_misses_score_0_and_right_answers_1(project, run, kind):
    content, suite, right, near = KINDS[kind]
    project.chdir()
    name = re.match(r"t\.\w+", suite.replace("judge", "t.csv"))[0]
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    project.makepyfile(agent=AGENT.format(right=right, near=near), judge=JUDGE)
    done = run(*SMALL, f"--rsi-suite={suite}")
    gain = done.record["contrasts"]["improves"]
    assert (gain["control_score"], gain["system_score"], done.record["failures"]) == (0, 1, [])
    audits = {audit["kind"] for audit in done.record["audits"]}
    assert ("validation-rows" in audits) == (kind == "validation-split")
    assert ("columns-unused" in audits) == (kind == "wrong-column-taken")


@pytest.mark.slow
def test_a_run_and_check_say_first_how_the_file_was_read(project, run, capsys):
    project.chdir()
    Path("t.jsonl").write_text(KINDS["choices-dropped"][0])
    project.makepyfile(agent=AGENT.format(right=0, near=1))
    done = run(*SMALL, "--rsi-suite=t.jsonl", "-q", "-n1")
    assert "columns-unused" in str(done.record["audits"])
    assert "Twice" not in json.dumps(done.record)
    capsys.readouterr()
    main(["check", "agent:Agent", "--suite=t.jsonl"])
    for text in (done.text.partition("[100%]")[0], " ".join(capsys.readouterr().out.split())):
        assert "Columns: input from 'question'; expected from 'answer'. Rows: 8 train, 4" in text
        assert re.search(r'the system sees "Twice \d+\?" expected \d', text)
        assert 't.jsonl(input=["question", "choices"])' in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (KINDS["wrong-column-taken"][0], "could be 'answer' and 'ground_truth'"),
        (KINDS["worked-solution-as-answer"][0], "worked solution"),
        (KINDS["exact-number-text"][0], "text or a number"),
        (KINDS["no-header"][0], "needs a header"),
        (KINDS["instruction-dropped"][0], "input is empty"),
        (KINDS["context-dropped"][0], "is in both"),
        (table("id,review,sentiment", lambda n: f"{n},film {n},good"), "no column 'input'"),
        (table("question,verdict", lambda n: f"film {n},good"), "no column 'expected'"),
        (table("input,expected,split", lambda n: f"q{n},a,test"), "no train row"),
        (table("input,expected", lambda n: f"q{n % 11},a{n}"), "is in both"),
        (lines(r | {"answer": {"text": ["a"], "answer_start": [1]}} for r in ROWS), "a record of"),
        (json.dumps({"easy": ROWS, "hard": ROWS}), "several keys"),
    ],
)
def test_each_refusal_shows_a_reference_that_works(content, cause):
    Path("t.txt").write_text(content)
    with pytest.raises(InputError, match=cause) as refusal:
        load("t.txt")
    shown = re.findall(r"t\.txt(?:\([^)]*\)|:\w+)", str(refusal.value))
    assert contents(load(shown[-1] if cause == "needs a header" else shown[0]))["heldout"]


def test_no_suggestion_gives_the_system_the_answer():
    rows = [{"input": f"{n}?", "target": "1", "target_scores": {"0": 0, "1": 1}} for n in NUMBERS]
    assert "input=" not in from_rows(rows)._data.notices["columns-unused"]
    assert from_rows(rows, scorer="choice").train[0].generate(0)[0]["choices"] == ["0", "1"]
    rows = [{"ind": n, "ctx": f"{n}?", "Best Answer": "a", "Source": "b"} for n in NUMBERS]
    with pytest.raises(InputError, match='input="ctx", expected="Best Answer"'):
        from_rows(rows)


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in (
            ["A title"],
            [],
            list(rows[0]),
            *([r["question"], int(r["answer"])] for r in rows),
        ):
            sheet.append(row)
    book.save(path)


FORMATS = {
    "t.jsonl.gz": lambda path: path.write_bytes(gzip.compress(lines(ROWS).encode())),
    "t.csv.gz": lambda path: pd.DataFrame(ROWS).to_csv(path),
    "t.json": lambda path: path.write_text(json.dumps({"data": {"rows": ROWS}, "by": [{"a": 1}]})),
    "t.parquet": lambda path: pd.DataFrame(ROWS, index=list(NUMBERS)).to_parquet(path),
    "t.xlsx": lambda path: workbook(path, {"Sheet2": ROWS}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_problems_and_split(name):
    FORMATS[name](path := Path(name))
    suite = load(name)
    assert (contents(suite), suite._data.notices) == (contents(from_rows(ROWS)), {})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=re.escape(name)):
        load(name)


def test_splits_in_separate_files_sheets_keys_or_lists():
    parts = {"train": ROWS[:6], "dev": ROWS[6:8], "test": ROWS[8:]}
    Path("data").mkdir()
    for name, rows in parts.items():
        Path(f"data/{name}.jsonl").write_text(lines(rows))
    workbook("t.xlsx", parts)
    Path("t.json").write_text(json.dumps(parts))
    apart = load('data/train.jsonl(test="test.jsonl", validation="data/dev.jsonl")')
    assert [file.name for file in apart.files] == ["train.jsonl", "test.jsonl", "dev.jsonl"]
    pairs = [tuple(row.values()) for row in ROWS]
    for suite in (apart, load("t.xlsx"), load("t.json"), from_rows(parts)):
        assert contents(suite) == {"train": pairs[:6], "heldout": pairs[8:]}
        assert "2 validation rows are left out" in suite._data.notices["validation-rows"]
    assert contents(load('data/train.jsonl(validation="dev.jsonl")'))["heldout"] == pairs[6:8]
    with pytest.raises(InputError, match=r"train.jsonl line 1 and .*train.jsonl line 1"):
        load('data/train.jsonl(test="train.jsonl")')


def test_expected_wins_and_a_worked_solution_is_the_last_resort():
    both = [row | {"solution": "long", "expected": "e"} for row in ROWS]
    assert from_rows(both)._data.columns["expected"] == ["expected"]
    some = [row | {"solution": "long"} for row in ROWS]
    assert from_rows(some)._data.columns["expected"] == ["answer"]
    with pytest.raises(InputError, match="row 13: expected is empty"):
        from_rows([*some, {"question": "?", "solution": "long"}])


def test_encoding_names_a_code_page():
    Path("t.csv").write_bytes("input,expected,split\na,£5 ½,train\nb,c,test".encode("cp850"))
    assert contents(from_file("t.csv", encoding="cp850"))["train"] == [("a", "£5 ½")]
    with pytest.raises(InputError, match="There is no encoding 'cp85'"):
        from_file("t.csv", encoding="cp85")


def test_rows_from_a_data_frame_and_other_rows_are_another_suite():
    frame = pd.DataFrame(ROWS)
    assert contents(from_rows(frame)) == contents(from_rows(ROWS))
    assert from_rows(frame).name == from_rows(ROWS[::-1]).name != from_rows(ROWS[1:]).name
    frame.loc[2, "answer"] = None
    with pytest.raises(InputError, match="row 3: expected is empty"):
        from_rows(frame)


@pytest.mark.slow
def test_rows_from_hugging_face():
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_list(ROWS)
    assert contents(from_rows(rows)) == contents(from_rows(ROWS))
    both = datasets.DatasetDict(train=rows.select(range(9)), test=rows.select(range(9, 12)))
    assert from_rows(both)._data.rows == {"train": 9, "heldout": 3}


def test_the_first_release_s_file_gives_its_problems_and_split():
    samples = Path(__file__).parents[1] / "samples/format-1/data"
    for name, expected in json.loads((samples / "splits.json").read_text()).items():
        file, _, scorer = name.partition(":")
        found = contents(from_file(samples / file, scorer=scorer or None))
        assert json.loads(json.dumps(found)) == expected
