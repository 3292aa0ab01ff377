"""A gain is told from sampling, from format, and from the luck that rows share."""

import json
from pathlib import Path

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites.data import from_rows

SMALL = ("--rsi-seeds=3", "--rsi-cycles=1", "--rsi-axes=none")


@pytest.fixture
def measure(project, run):
    def measure(system, *options, scorer="text", expected=lambda n: "odd" if n % 2 else "even"):
        rows = [f"Number {n},{expected(n)},p{n // 10}" for n in range(200)]
        (project.path / "rows.csv").write_text("\n".join(["input,expected,passage", *rows]))
        suite = f"--rsi-suite=rows.csv:{scorer}"
        return run(f"--rsi-system=guessers:{system}", suite, *SMALL, *options)

    return measure


def audits(done):
    ours = {"format-only", "constant-answer", "lenient-scorer", "identical-samples"}
    return {audit["kind"] for audit in done.record["audits"]} & ours


@pytest.mark.parametrize("system", ["Brief", "Bolder"])
def test_a_gain_in_format_is_named_in_the_first_sentence(measure, system):
    done = measure(system)
    assert audits(done) == {"format-only"}
    assert "3 seeds; but the gain may come only from the format of its answers." in done.text


def test_the_commonest_answer_is_named_where_there_are_no_scores_less_chance(project, run):
    project.makepyfile(
        generated="""
        from pytest_rsibench import Suite

        class Labels:
            def __init__(self, name):
                self.name = name
            def generate(self, seed):
                return f"{self.name} {seed}", "no" if seed % 10 else "yes"
            def evaluate(self, answer, expected):
                return float(answer == expected)

        suite = Suite("labels", [Labels("train")], [Labels("heldout")])
        """
    )
    done = run("--rsi-system=guessers:Constant", "--rsi-suite=generated:suite", *SMALL)
    assert audits(done) == {"constant-answer"}


def test_an_honest_learner_raises_none_but_for_samples_that_never_differ(measure):
    done = measure("Learner", "--rsi-control=vote:2")
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert audits(done) == {"identical-samples"}


@pytest.mark.slow
def test_a_scorer_that_credits_a_list_of_answers_is_named(project, run, capsys):
    project.makepyfile(
        lax="""
        from pytest_rsibench.suites.data import from_rows
        rows = [{"input": f"Number {n}", "expected": ["even", "odd"][n % 2]} for n in range(40)]
        suite = from_rows(rows, scorer=lambda answer, expected: float(expected in answer))
        """
    )
    done = run("--rsi-system=guessers:Learner", "--rsi-suite=lax:suite", *SMALL)
    assert audits(done) == {"lenient-scorer"}
    capsys.readouterr()
    main(["check", "guessers:Learner", "--suite=lax:suite"])
    assert "a list of every likely answer" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
@pytest.mark.parametrize(("system", "beats"), [("Sharpens", False), ("Extends", True)])
def test_only_new_problems_beat_the_best_of_sixteen(measure, system, beats):
    options = ("--rsi-control=pass:16", "--rsi-control=vote:16", "--rsi-problems=40")
    numbers = {"scorer": "number", "expected": lambda n: n + 1}
    done = measure(system, *options, "--rsi-json=r.json", **numbers)
    contrasts, budget = done.record["contrasts"], done.record["budget"]
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert (contrasts["pass:16"]["interval"][0] > 0) == beats
    # The right answer is written in three ways, and wins the vote only if they are read as one.
    assert contrasts["vote:16"]["control_score"] == pytest.approx(
        contrasts["pass:16"]["control_score"], abs=0.02
    )
    solves = 3 * 40 * 16 * 2
    assert sum(arm["calls"].get("solve", 0) for arm in budget.values()) == solves
    assert sum(arm["tokens"] for arm in budget.values()) == solves + 9
    assert f"{solves:,}" in measure(system, *options, "--rsi-plan", **numbers).text
    assert main(["verify", "r.json"]) == 0
    assert main(["rescore", "latest", "--suite=rows.csv:number", "--json=again.json"]) == 0
    assert json.loads(Path("again.json").read_text())["contrasts"] == contrasts


@pytest.mark.parametrize(
    ("system", "control", "message"),
    [("Fixed", "vote:4", "would all be the same"), ("Learner", "pass:1", "from 2 to 1,024")],
)
def test_samples_that_can_show_nothing_are_refused(measure, system, control, message):
    done = measure(system, f"--rsi-control={control}")
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert message in done.text


def test_a_history_can_be_set_against_a_vote(project, run):
    project.makepyfile(
        versions="""
        from guessers import Extends
        def make(version):
            system = Extends()
            system.trained = version.read_text() == "new"
            return system
        """
    )
    project.makefile(".txt", old="old", new="new")
    project.makefile(
        ".csv", rows="input,expected\n" + "".join(f"N {n},{n + 1}\n" for n in range(30))
    )
    options = ("--rsi-history=old.txt", "--rsi-history=new.txt", "--rsi-control=vote:8")
    done = run("--rsi-system=versions:make", "--rsi-suite=rows.csv:number", *options)
    contrasts = done.record["contrasts"]
    assert 0 < contrasts["vote:8"]["difference"] < contrasts["improves"]["difference"]


def test_a_group_stays_in_one_split_and_counts_as_one_problem(project, run):
    project.makepyfile(
        grouped="""
        from pytest_rsibench.suites.data import from_rows
        rows = [
            {"input": f"{size} {n}", "expected": ["even", "odd"][n % 2], "passage": f"p{size}"}
            for size in range(1, 21)
            for n in range(size)
        ]
        suite = from_rows(rows, group="passage")
        """
    )
    done = run(
        "--rsi-system=guessers:Learner", "--rsi-suite=grouped:suite", "--rsi-problems=210", *SMALL
    )
    project.syspathinsert()
    from grouped import suite

    train, heldout = (
        {int(given.split()[0]) for given, _ in tasks[0].rows}
        for tasks in (suite.train, suite.heldout)
    )
    assert not train & heldout
    gain = sum((size + 1) // 2 / size for size in heldout) / len(heldout)
    contrast = done.record["contrasts"]["improves"]
    assert contrast["difference"] == pytest.approx(gain)
    assert contrast["control_score"] == pytest.approx(1 - gain)
    assert len(done.record["measurements"][0]["cells"]["problems"]) == len(heldout)


def test_a_group_that_the_file_divides_is_refused():
    splits = ("train", "test")
    rows = [{"input": split, "expected": "x", "split": split, "passage": "p"} for split in splits]
    with pytest.raises(InputError, match="the group 'p' is in both"):
        from_rows(rows, group="passage")
