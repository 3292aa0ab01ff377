import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.store.answers import LONGEST, Readable, as_text
from pytest_rsibench.store.state import encode
from pytest_rsibench.store.store import Store
from pytest_rsibench.stored_runs.changes import change

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SMALL = "--rsi-seeds=2", "--rsi-axes=itq"


def test_each_cycle_s_changes_and_the_problems_fixed_and_broken(run, command, monkeypatch, project):
    monkeypatch.setenv("SOME_API_KEY", "sk-in-the-environment")
    done = run("--rsi-system=speller:Speller", *SMALL, "--rsi-html=page.html", "--rsi-details")
    shown = command("show", "latest", "--seed=1", "--output").text
    (last,) = (
        sum(m["details"]["curve"][-1] for m in done.record["measurements"] if keep(m)) / 2
        for keep in [lambda m: (m["axis"], m["seed"]) == ("itq", 1)]
    )
    assert f"cycle 3: held-out {last:.3f}" in shown
    assert "changed ../blob, code, known, object, prompt" in shown
    assert "+=1+1\n    +<b>bold</b>" in shown
    assert "@ main.py\n    -steps = 1\n    +steps = 2" in shown
    assert "+words = @home" in shown
    assert "@ was 9 bytes, and is now 10 bytes" in shown
    assert "and is now a pickle of" in shown
    assert "printed in training\n    | printed in cycle 2" in shown
    assert "| printed in solve [secret]" in shown
    broken = shown.partition("Training broke")[2]
    assert '1.000 to 0.000\n    input    "plain' in broken
    assert all(f"\n    {name} " in broken for name in ("expected", "before", "after"))

    page = (project.path / "page.html").read_text()
    assert "+&lt;b&gt;bold&lt;/b&gt;" in page
    assert "other seeds (1)" in page
    assert 'id="only-broken"' in page
    for text in (shown, page, json.dumps(done.record)):
        assert not any(bad in text for bad in ("\x1b", "sk-in-the"))
    assert "bold" not in json.dumps(done.record)
    assert command("report", "latest", "--details", "--html=again.html").code == 0
    assert (project.path / "again.html").read_text() == page


def test_mistakes_name_their_remedy(run, command, project):
    assert "There is no run in" in command("show", "latest").text
    assert "Add --rsi-html" in run("--rsi-system=speller:Speller", "--rsi-details").text
    run("--rsi-system=four:Rising", "--rsi-seeds=1", "--rsi-axes=itq", "--rsi-cycles=2")
    assert "reported protocol" in command("show", "latest").text
    run("--rsi-system=speller:Speller", *SMALL, "--rsi-keep=1", "--rsi-json=copy.json")
    first, second = sorted(
        project.path.glob(".rsibench/runs/2*"), key=lambda f: (f / "run.json").exists()
    )
    for words, remedy in {
        ("show", first.name): "Raise --rsi-keep",
        ("show", second.name, "--seed=7"): "they are 0 to 1",
        ("show", "lates"): "Did you mean 'latest'",
        ("report", "copy.json", "--details", "--html=-"): "Name the run's folder",
        ("export", second): "Say what to export",
        ("export", second, "--problems=p.xlsx"): "End it in .csv or .jsonl",
        ("export", second, f"--curves={second}/events.jsonl"): "would overwrite",
        ("export", second, "--state=out", "--cycle=4"): "cycles 0 to 3",
    }.items():
        done = command(*words)
        assert (done.code, remedy in done.text) == (2, True), done.text


@pytest.mark.parametrize(
    "sample", ["run", "unfinished/openevolve/run", "unfinished/data-suite/run"]
)
def test_a_run_of_the_first_release_shows_what_it_has(command, tmp_path, sample):
    shutil.copytree(ROOT / "tests/samples/format-1" / sample, folder := tmp_path / "run")
    shown = command("show", folder)
    assert shown.code == 0
    assert "cycle 1: " in shown.text
    assert "kept no inputs or answers" in shown.text
    exported = command("export", folder, f"--problems={tmp_path}/p.jsonl", f"--state={tmp_path}/s")
    assert "kept no inputs or answers" in exported.text
    rows = list(map(json.loads, (tmp_path / "p.jsonl").read_text().splitlines()))
    assert {(row["input"], row["answer"]) for row in rows} == {(None, None)}
    assert list((tmp_path / "s").iterdir())
    assert command("rescore", folder, "--suite=programs").code == 2


def test_the_page_has_a_bounded_size(run, project):
    project.makepyfile(
        wordy="""
        import random
        from dataclasses import replace
        from speller import Speller, suite

        class Wordy(Speller):
            suite = replace(suite, problems=300, cycles=45)

            def modify(self, practice):
                lines = ("<" * 100 + str(random.random()) for _ in range(300))
                self.state["prompt"] = "\\n".join(["-5", "@home", *lines])

            def solve(self, problem):
                answer = super().solve(problem)
                return answer if answer.isupper() else "<" * 2000
        """
    )
    sizes = "--rsi-seeds=1", "--rsi-axes=none", "--rsi-html=page.html", "--rsi-details"
    assert run("--rsi-system=wordy:Wordy", *sizes).code == 0
    page = (project.path / "page.html").read_text()
    assert len(page) < 2_000_000
    assert "cycles that moved the score less (5), lines of diffs (" in page
    assert "problems whose score moved less (" in page


def test_an_edit_at_the_end_of_one_long_line_can_be_seen(tmp_path):
    store, prompt = Store(tmp_path), " ".join(f"Rule {n} holds." for n in range(500))
    blobs = (
        store.put(encode({"p": text}, tmp_path)["p"]) for text in (prompt, f"{prompt} Be brief.")
    )
    assert change(store, "p", *blobs).lines == [" Rule 499 holds.", "+Be brief."]


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ([0, 0, 1], [0, 1, 0], ["-[1] = 0", "+[1] = 1", "-[2] = 1", "+[2] = 0"]),
        (["b", "c"], ["a", "b", "c"], ["+a"]),
        ({"n": 1}, {"n": "1"}, ["-n = 1", '+n = "1"']),
    ],
)
def test_a_change_in_plain_data_says_where_it_is(tmp_path, before, after, lines):
    store = Store(tmp_path)
    blobs = (store.put(encode({"p": data}, tmp_path)["p"]) for data in (before, after))
    assert change(store, "p", *blobs).lines == lines


VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text() | st.binary() | st.just("x" * 30_000),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
)


@given(VALUES)
def test_any_value_becomes_strict_json_of_bounded_size(value):
    plain = Readable()(value)
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert len(as_text(plain)) < LONGEST + 50


def test_all_zero_shows_one_answer_beside_its_expected_value(run):
    done = run("--rsi-system=speller:Speller(ending='.')", *SMALL)
    answer, expected = done.record["signs"]["all_zero"]
    assert answer.upper().rstrip("?.'") == expected.upper().rstrip("'")
    assert f"One answer was {answer}, where {expected} was expected." in done.text
    assert "every exam scored 0, so check the format" in done.text
    assert "all-zero" not in str(run("--rsi-system=speller:Speller", *SMALL).record["audits"])


def test_all_zero_names_the_type_of_an_answer_that_looks_right(run, project):
    project.makepyfile(
        paired="""
        from dataclasses import replace
        import speller

        class Pair(speller.Shout):
            def generate(self, seed):
                return (self.name, seed), [1, 2]

        class Tupler(speller.Speller):
            suite = replace(speller.suite, heldout=[Pair("a")])

            def solve(self, problem):
                return 1, 2
        """
    )
    done = run("--rsi-system=paired:Tupler", *SMALL)
    assert done.record["signs"]["all_zero"] == ["[1, 2] (of type tuple)", "[1, 2]"]


@pytest.mark.parametrize(
    ("options", "edit"),
    [
        (
            ["pytest_rsibench.systems:Rewriter"],
            "  rule\n         step = x.T @ error\n    +    step",
        ),
        (
            [
                f"{ROOT}/examples/gepa/optimizer.py:system",
                f"--rsi-suite={ROOT}/examples/gepa/ticket_suite.py:suite",
            ],
            "  prompt\n     Name the team that should get this ticket.\n    +Send ",
        ),
    ],
    ids=["rewriter", "gepa"],
)
def test_the_edit_that_raised_the_score_is_printed(run, command, options, edit):
    run(
        "--rsi-system",
        *options,
        "--rsi-seeds=1",
        "--rsi-cycles=2",
        "--rsi-axes=itq",
        subprocess=True,
    )
    first = command("show", "latest").text.split("\n\n")[2]
    assert first.startswith("cycle 1: held-out 0.")
    assert "(+0.000)" not in first
    assert "(+0." in first
    assert edit in first
