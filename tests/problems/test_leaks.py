"""Which problems a later version of a history has written down."""

import json
import pickle
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.plan.versions import Version
from pytest_rsibench.problems import substrings
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.problems.leaks import LeakFinder, with_every_file

LONG = [(f"What is the sum of {n} and {n + 7}?", str(2 * n + 7)) for n in range(100, 130)]
SHORT = [(f"{n} * {n + 3} = ?", str(n * (n + 3))) for n in range(100, 130)]


def lines(rows):
    return "".join(f"{given},{expected}\n" for given, expected in rows)


def inputs(rows):
    return [given for given, _ in rows]


@pytest.fixture
def leaked(tmp_path):
    """The inputs that have leaked into the later of two folders, each given as its files."""

    def folder(name, files):
        (tmp_path / name).mkdir(exist_ok=True)
        for file, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / name / file).write_bytes(data)
        return with_every_file(Version(name, name, tmp_path / name))

    def leaked(rows, later, first=None, **task):
        task = SimpleNamespace(name="task", **task)
        problems = [DrawnProblem(task, pickle.dumps(given), due) for given, due in rows]
        own = [tmp_path / "first/suite.csv", tmp_path / "later/suite.csv"]
        finder = LeakFinder(problems, folder("first", first or {}), own)
        return [pickle.loads(one.input) for one in finder.leaked(folder("later", later))]

    return leaked


@given(
    st.sets(st.text("ab", min_size=1, max_size=40).map(str.encode), max_size=6),
    st.lists(st.integers(0, 7), max_size=12),
)
def test_the_search_finds_what_a_plain_one_does(strings, picks):
    pieces = [*sorted(strings), b"a", b"b"]
    text = b"".join(pieces[pick % len(pieces)] for pick in picks)
    due = {(at, one) for one in strings for at in range(len(text)) if text.startswith(one, at)}
    assert set(substrings.Substrings(strings).find(text)) == due


def test_a_string_is_found_across_two_blocks():
    string = b"a string that is longer than its anchor"
    search = substrings.Substrings([string])
    for start in range(substrings._BLOCK - len(string), substrings._BLOCK + 1):
        assert set(search.find(b"." * start + string)) == {(start, string)}


@pytest.mark.parametrize(
    "written",
    [
        'OÙ  EST\r\n\t"la"\u00a0gare du   nord?',
        json.dumps('Où est "la" gare\ndu Nord?'),
        json.dumps('Où est "la" gare\ndu Nord?', ensure_ascii=False),
        '"Où est ""la"" gare\ndu Nord?"',
        pickle.dumps({'Où est "la" gare\ndu Nord?': 1}),
    ],
)
def test_case_spacing_and_escapes_hide_no_input(leaked, written):
    rows = [('Où est "la" gare\ndu Nord?', "1"), *LONG]
    assert leaked(rows, {"notes": written}) == inputs(rows[:1])


@pytest.mark.parametrize("rows", [LONG, SHORT])
def test_a_database_is_searched(leaked, tmp_path, rows):
    with closing(sqlite3.connect(tmp_path / "db")) as db, db:
        db.execute("create table memory(q, a)")
        db.executemany("insert into memory values(?, ?)", rows[:20])
    assert leaked(rows, {"db": (tmp_path / "db").read_bytes()}) == inputs(rows[:20])


@pytest.mark.parametrize("rows", [LONG, SHORT])
def test_what_the_first_version_has_is_no_leak(leaked, rows):
    found = leaked(rows, {"moved": lines(rows[:20])}, first={"old": lines(rows[:15])})
    assert found == inputs(rows[15:20])


def test_the_suites_own_file_counts_in_neither_version(leaked):
    suite = {"suite.csv": lines(LONG)}
    assert leaked(LONG, {**suite, "notes": lines(LONG[:2])}, first=suite) == inputs(LONG[:2])


def test_a_file_over_64_mib_and_a_single_objective_are_not_searched(leaked, tmp_path):
    assert leaked(LONG, {"notes": lines(LONG)}, _is_objective=True) == []
    with (tmp_path / "later/notes").open("ab") as file:
        file.truncate(64 * 2**20 + 1)
    assert leaked(LONG, {}) == []


def test_what_problems_share_is_not_searched(leaked):
    order = "Work this out, and reply with a number."
    assert leaked([(order, "1"), (order, "2")], {"prompt": order}) == []
    rows = [({"order": order, "sum": given}, due) for given, due in [*LONG, *SHORT]]
    assert leaked(rows, {"prompt": order}) == []
    assert leaked(rows, {"prompt": LONG[0][0]}) == inputs(rows[:1])


def test_a_problem_that_is_drawn_twice_is_not_shared(leaked):
    assert leaked([LONG[0], *LONG], {"prompt": LONG[0][0]}) == [LONG[0][0]] * 2


def test_every_part_of_an_input_must_stand_but_some_may_be_old(leaked):
    rows = [([f"The passage with the number {n}.", given], "") for n, (given, _) in enumerate(LONG)]
    passage, question = rows[0][0]
    assert leaked(rows, {"new": passage}) == []
    assert leaked(rows, {"new": question}, first={"old": passage}) == inputs(rows[:1])


@pytest.mark.parametrize(
    "key",
    [
        lines(SHORT),
        lines((due, given) for given, due in SHORT),
        json.dumps(dict(SHORT)),
        json.dumps(dict(SHORT), indent=1),
        json.dumps({"prompt": lines(SHORT)}),
        lines(SHORT).encode("utf-16"),
    ],
    ids=["csv", "reversed", "one line", "indented", "in a string", "utf-16"],
)
def test_an_answer_key_of_short_inputs_has_leaked(leaked, key):
    assert leaked(SHORT, {"key": key}, first={"questions": "\n".join(inputs(SHORT))}) == inputs(
        SHORT
    )


def test_a_key_takes_five_pairs_in_one_file(leaked):
    assert leaked(SHORT, {"a": lines(SHORT[:4]), "b": lines(SHORT[4:8])}) == []
    assert leaked(SHORT, {"a": lines(SHORT[:5])}) == inputs(SHORT[:5])


def test_numbers_are_inputs_too_and_are_not_found_inside_others(leaked):
    rows = [(n, n * n) for n in range(11, 60)]
    assert leaked(rows, {"key": lines((f"9{n}", f"9{due}") for n, due in rows)}) == []
    assert leaked(rows, {"key": lines(rows)}) == inputs(rows)


def test_honest_files_are_no_leak(leaked):
    labels = [(f"word{n}", ["good", "bad", "plain"][n % 3]) for n in range(60)]
    assert leaked(labels, {"lexicon": lines(labels), "labels": "good bad plain"}) == []
    largest = [(f"max({n}, {n + 50})", str(n + 50)) for n in range(30)]
    assert leaked(largest, {"questions": "\n".join(inputs(largest))}) == []
    examples = [(f"What is the sum of {n} and {n + 7}?", str(2 * n + 7)) for n in range(9)]
    assert leaked(LONG + SHORT, {"prompt": lines([*examples, ("2 * 5 = ?", "10")])}) == []


@pytest.mark.slow
@pytest.mark.parametrize("where", ["here", "cluster"])
def test_a_run_counts_only_the_problems_that_are_new_in_a_version(project, run, request, where):
    project.makepyfile(
        agent="""
        class Agent:
            def __init__(self, version):
                self.key = dict(line.split(",") for line in version.read_text().splitlines())
                self.is_used = version.name == "v2.txt"

            def solve(self, problem):
                return self.key.get(problem.input, "?") if self.is_used else "?"
        """
    )
    project.makefile(".csv", rows="input,expected\n" + lines(LONG + SHORT))
    project.makefile(".txt", v1=lines(LONG[:10]), v2=lines(LONG[:12] + SHORT[:6]))
    options = ["--rsi-history=v1.txt", "--rsi-history=v2.txt"]
    if where == "cluster":
        pytest.importorskip("distributed")
        dask = request.getfixturevalue("dask")
        dask.add_workers("one")
        options.append(f"--rsi-cluster={dask.address}")
    record = run("rsibench", "--rsi-system=agent:Agent", "--rsi-suite=rows.csv", *options).record
    assert record["adjustments"]["leak"] == 8
    assert "leak" in [audit["kind"] for audit in record["audits"]]
