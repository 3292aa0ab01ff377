"""The table of options is the one source of flags, keys, arguments and their documentation."""

import re
from pathlib import Path

import pytest

import pytest_rsibench
from pytest_rsibench import InputError
from pytest_rsibench.cli import main
from pytest_rsibench.option_table import MOST, OPTIONS, Switch
from pytest_rsibench.plugin import options

ROOT = Path(__file__).parents[2]
FLAGS = {option.flag for option in OPTIONS.values()}
ONE = ("--rsi-seeds=1", "--rsi-axes=none")


def test_the_options_page_has_each_option_with_its_default_and_limit():
    rows = [row for row in (ROOT / "docs/options.md").read_text().splitlines() if row[:4] == "| `-"]
    by_flag = {f: row for row in rows for f in re.findall(r"--rsi-[a-z-]+", row.split(" | ")[0])}
    assert by_flag.keys() == FLAGS
    for option in OPTIONS.values():
        row = by_flag[option.flag]
        if option.default is not None:
            assert row.split(" | ")[1].strip("`") == str(option.default).removesuffix(".0")
        if option.name in MOST and option.name != "max_tokens":
            assert f"{MOST[option.name]:,}" in row
        assert ("repeatable" in row) == bool(option.repeats), option.flag


def test_no_message_or_page_names_a_flag_that_does_not_exist():
    files = [*ROOT.glob("pytest_rsibench/**/*.py"), *ROOT.glob("docs/**/*.md"), ROOT / "README.md"]
    named = {
        f for file in files for f in re.findall(r"--rsi-[a-z-]*[a-z](?![-{a-z])", file.read_text())
    }
    assert named - FLAGS == set()


def test_every_option_is_a_key_of_the_configuration(project):
    values = {o.name: "true" if isinstance(o.kind, Switch) else "7" for o in OPTIONS.values()}
    del values["system"]
    project.makeini("\n".join(["[pytest]", *(f"rsi_{name} = {x}" for name, x in values.items())]))
    read = options.read(project.parseconfig())
    assert {name: read.text(name).lower() for name in values} == values


@pytest.mark.parametrize(
    "bad", [{"axes": ["itqq"]}, {"resume": "nothing"}, {"chain_axes": True}, {"retry_on": "no:No"}]
)
def test_an_error_from_run_names_the_argument(project, bad):
    with pytest.raises(InputError, match=next(iter(bad))) as error:
        pytest_rsibench.run("ladder:Climber", **bad)
    assert "--rsi" not in str(error.value)


@pytest.mark.slow
def test_a_resume_cannot_mix_the_two_ways_of_seeding(run, capsys):
    first = run("--rsi-system=keepers:Keeper", *ONE, "--rsi-concurrency=4")
    assert first.record["settings"]["concurrency"] == 4
    assert main(["verify", "latest", "--rerun"]) == 0
    assert run("--rsi-system=keepers:Keeper", *ONE, "--rsi-concurrency=2", "--rsi-resume").code == 0
    refused = run("--rsi-system=keepers:Keeper", *ONE, "--rsi-resume")
    assert "--rsi-concurrency was 2, and is now 1" in refused.text


def test_rescore_keeps_to_the_run_s_cap(run, project, capsys):
    project.makepyfile(
        judges="""
        import keepers
        from pytest_rsibench import spend

        def paid():
            return keepers.suite(lambda answer, expected: spend(usd=1) or answer == expected)
        """
    )
    run("--rsi-system=keepers:Keeper", *ONE, "--rsi-max-usd=5")
    assert main(["rescore", "latest", "--suite=judges:paid"]) == 2
    assert "have reached the cap" in capsys.readouterr().err
    [events] = project.path.glob(".rsibench/runs/*/rescoring/*/events.jsonl")
    assert events.read_text().count('"spend"') == 5
    assert main(["rescore", "latest", "--suite=judges:paid", "--max-usd=100"]) == 0


def test_an_oracle_s_reply_that_cannot_be_sent_is_the_suite_s_fault(run, project):
    project.makepyfile(
        locked="""
        import threading
        from dataclasses import replace
        import ladder

        class Locked(ladder.Rung):
            queries = 1

            def query(self, x, expected):
                return threading.Lock()

        class Asker(ladder.Climber):
            suite = replace(ladder.suite, heldout=[Locked("a")])

            def solve(self, problem):
                return problem.query(0)
        """
    )
    done = run("--rsi-system=locked:Asker", *ONE, "--rsi-concurrency=4")
    assert "cannot be sent to the system" in done.text
    assert "Traceback" not in done.text
