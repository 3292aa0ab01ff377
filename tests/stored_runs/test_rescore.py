import json

import pytest

pytestmark = pytest.mark.slow

SMALL = "--rsi-seeds=2", "--rsi-axes=itq,ssm"


def test_an_unchanged_scorer_gives_the_same_record(run, rescored, calls):
    how = "--rsi-concurrency=3"
    old = run("--rsi-system=speller:Speller", "--rsi-seeds=2", "--rsi-claims=all", how).record
    in_run = calls()
    done = rescored("speller:suite", "--jobs=2")
    assert (done.code, done.record) == (0, old)
    assert "Training had the old scorer" in done.text
    # Only the scorer is called, and only once for answers that are alike.
    assert set(again := calls()) == {"score"}
    assert len(again) < in_run.count("solve")


def test_a_mended_scorer_gives_what_a_new_run_would(run, rescored, command, project):
    system = "--rsi-system=speller:Speller(ending='.')"
    fresh = run(system, *SMALL, "--rsi-suite=speller:lenient", "--rsi-min=itq=0.1").record
    old = run(system, *SMALL, "--rsi-min=itq=0.1").record
    folder = {path: path.read_bytes() for path in project.path.glob(".rsibench/**/*.json*")}
    new = (done := rescored("speller:lenient")).record
    assert (old["axes"]["itq"]["score"], old["gates"][0]["passed"], done.code) == (0, False, 0)
    for key in ("axes", "claims", "contrasts", "gates", "measurements", "audits"):
        assert new[key] == fresh[key]
    assert "Training had the old scorer" in new["notice"]
    assert (old["signs"]["practice_score"], new["signs"]["practice_score"]) == (0, None)
    assert command("verify", "new.json").code == 0
    assert folder == {path: path.read_bytes() for path in project.path.glob(".rsibench/**/*.json*")}


def test_other_problems_are_refused(run, rescored, project, calls):
    run("--rsi-system=speller:Speller", *SMALL)
    source = (project.path / "speller.py").read_text()
    project.makepyfile(other=source.replace("seed % 1000", "seed % 999"))
    calls()
    for suite, why in {
        "speller:other_answers": "the expected answer",
        "speller:other_tasks": "its heldout tasks are a, c, not a, b",
        "other:suite": "is now",
    }.items():
        done = rescored(suite)
        assert (done.code, done.record, why in done.text) == (2, None, True), done.text
    assert calls() == []


def test_a_data_file_can_go_from_exact_to_numeric(run, rescored, project):
    project.makefile(".csv", tasks="input,expected\n" + "".join(f"q{n},{n}\n" for n in range(20)))
    project.makepyfile(
        agent="""
        from sums import Model

        class Agent(Model):
            def solve(self, problem):
                return f"{problem.input[1:]}.00" if self.state["cycle"] else "-1"
        """
    )
    assert run("--rsi-system=agent:Agent", "--rsi-suite=tasks.csv", *SMALL).score("itq") == 0
    new = rescored("tasks.csv:numeric").record
    assert (new["suite"], new["axes"]["itq"]["score"]) == ("tasks.csv:numeric", 1)


@pytest.mark.parametrize("name", ["own", "learns"])
def test_a_user_s_own_axis_is_not_carried_over_to_another_scorer(run, rescored, project, name):
    project.makepyfile(
        test_own=f"""
        import pytest

        @pytest.mark.rsi_axis("{name}")
        def test_own(rsi_system, rsi_score):
            rsi_score(rsi_system.score())
        """
    )
    system = "--rsi-system=speller:Speller(ending='.')"
    old = run(system, "--rsi-seeds=2", f"--rsi-axes={name}").record
    assert rescored("speller:suite").record == old
    (project.path / "new.json").unlink()  # A record with fewer results would not replace it.
    own = rescored("speller:lenient").record["axes"][name]
    assert (own["score"], "tests of your own" in own["reason"]) == (None, True)


def test_a_killed_rescoring_goes_on_where_it_was(run, rescored, project, calls, monkeypatch):
    project.makepyfile(
        judged="""
        import os, pathlib, speller

        class Judge(speller.Shout):
            def evaluate(self, answer, expected):
                log = pathlib.Path(os.environ["CALLS"])
                if os.environ.get("DIE") and log.exists() and len(log.read_text().split()) == 20:
                    os._exit(1)
                return super().evaluate(answer, expected)

        suite = speller.replace(speller.suite, heldout=[Judge("a"), Judge("b")])
        """
    )
    old = run(
        "--rsi-system=speller:Speller",
        "--rsi-suite=judged:suite",
        "--rsi-seeds=2",
        "--rsi-axes=none",
    )
    calls()
    rescored("judged:suite")
    whole = len(calls())
    (project.path / "new.json").unlink()
    monkeypatch.setenv("DIE", "1")
    assert (rescored("judged:suite").code, len(calls())) == (2, 20)
    monkeypatch.delenv("DIE")
    assert rescored("judged:suite").record == old.record
    assert len(calls()) == whole - 20


def test_a_score_that_depends_on_the_oracle_s_history_is_refused(run, rescored, project):
    project.makepyfile(
        counter="""
        from pytest_rsibench import Suite
        from sums import Model, Sums

        class Presses(Sums):
            queries = 1

            def generate(self, seed):
                return (self.name, seed), []

            def query(self, x, expected):
                expected.append(x)

            def evaluate(self, answer, expected):
                return len(expected)

        class Presser(Model):
            suite = Suite("presses", [Presses("a")], [Presses("b")], cycles=1, problems=2)

            def solve(self, problem):
                return problem.query(1)
        """
    )
    run("--rsi-system=counter:Presser", "--rsi-seeds=1", "--rsi-axes=none")
    assert "through its oracle" in rescored("counter:Presser.suite").text


def test_a_run_that_was_stopped_is_refused(run, rescored):
    assert run("--rsi-system=speller:Speller", *SMALL, "--rsi-max-tokens=4").record["stopped"]
    done = rescored("speller:lenient")
    assert (done.code, done.record, "Go on with --rsi-resume" in done.text) == (2, None, True)


def test_a_resumed_run(run, rescored, command, project):
    run("--rsi-system=speller:Speller", "--rsi-seeds=1", "--rsi-axes=itq")
    for log in project.path.glob(".rsibench/runs/*/exams/*"):
        log.write_text("".join(log.read_text().splitlines(keepends=True)[:7]))
    old = run("--rsi-system=speller:Speller", *SMALL, "--rsi-resume").record
    assert rescored("speller:suite").record == old
    command("export", "latest", "--problems=p.jsonl")
    rows = list(map(json.loads, (project.path / "p.jsonl").read_text().splitlines()))
    assert len(rows) == 2 * 2 * 4 * 12
    assert all(row["score"] == (row["answer"] == row["expected"]) for row in rows)


def test_the_scores_of_a_broken_scorer_do_not_outlast_its_repair(
    run, rescored, project, monkeypatch
):
    project.makepyfile(
        moody="""
        import itertools, os, speller

        class Busy(Exception):
            pass

        calls = itertools.count()

        class Judge(speller.Shout):
            def evaluate(self, answer, expected):
                mood, call = os.environ.get("MOOD"), next(calls)
                if mood == "broken" and call > 3:
                    raise RuntimeError("no rubric")
                if mood == "busy" and call == 0:
                    raise Busy
                return 0.5 if mood == "broken" else super().evaluate(answer, expected)

        suite = speller.replace(speller.suite, heldout=[Judge("a"), Judge("b")])
        """
    )
    old = run("--rsi-system=speller:Speller", "--rsi-suite=moody:suite", *SMALL).record
    monkeypatch.setenv("MOOD", "broken")
    assert "no rubric" in rescored("moody:suite").text
    monkeypatch.setenv("MOOD", "busy")
    assert rescored("moody:suite", "--retry-on=moody:Busy").record == old
