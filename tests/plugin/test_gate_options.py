"""A gate that was asked for is never dropped in silence, wherever it was asked."""

import os

import pytest

import pytest_rsibench
from pytest_rsibench import Axis, InputError
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.experiment.request import make_request
from pytest_rsibench.option_table import OPTIONS, WEIGHT, Switch
from pytest_rsibench.plugin import options
from pytest_rsibench.stats.descriptive import harmonic_mean

SYSTEM = "--rsi-system=ladder:Climber"


@pytest.fixture(params=["typed", "addopts", "PYTEST_ADDOPTS", "@file"])
def ask(request, project, run, monkeypatch):
    """Run pytest with one word given in each of the places that it takes flags from."""

    def ask(word, *more):
        if request.param == "typed":
            return run(word, *more)
        if request.param == "@file":
            project.makefile(".txt", inner=word, outer="@inner.txt")
            if pytest.version_tuple < (8, 2):
                pytest.skip("pytest reads @file from version 8.2")
            return run("@outer.txt", *more)
        if request.param == "addopts":
            project.makeini(f"[pytest]\naddopts = {word}")
        else:
            monkeypatch.setenv("PYTEST_ADDOPTS", f"{os.environ['PYTEST_ADDOPTS']} {word}")
        return run(*more)

    return ask


def assert_refused(done, phrase):
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert phrase in done.text
    assert done.record is None


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--rsi-max-usd=", SYSTEM], "--rsi-max-usd is empty"),
        (["--rsi-require=improves,", SYSTEM], "--rsi-require has an empty entry"),
        (["-rsi-require=improves", "-ra"], "Did you mean '--rsi-require'?"),
        (["--rsi-require=improves"], "--rsi-require needs a system"),
    ],
)
def test_a_mistake_is_refused_wherever_it_is_made(ask, words, phrase):
    assert_refused(ask(*words), phrase)


@pytest.mark.parametrize(
    ("line", "words", "phrase"),
    [
        ("rsi_requires = improves", [], "Did you mean 'rsi_require'?"),
        ("rsi-min = itq=0.9", [SYSTEM], "Did you mean 'rsi_min'?"),
        ("RSI_SYSTEM = ladder:Climber", [], "Did you mean 'rsi_system'?"),
        ("", ["-o", "rsi_mni=itq=0.9"], "Did you mean 'rsi_min'?"),
        ("rsi_require =", [SYSTEM], "rsi_require is empty"),
        ('rsi_min = ""', [SYSTEM], "rsi_min is empty"),
        ("rsi_system = ladder:Climber", ["-o", "rsi_system="], "rsi_system is empty"),
        ("", [SYSTEM, "-o", "rsi_require=improves,"], "rsi_require has an empty entry"),
        ("", ["-o", "rsi_require=improves"], "-o rsi_require needs a system"),
        ("rsi_min = all=0.9", [SYSTEM, "--rsi-axes=none"], "makes no gate"),
    ],
)
def test_a_mistake_in_a_key_is_refused(project, run, line, words, phrase):
    project.makeini(f"[pytest]\n{line}")
    assert_refused(run(*words), phrase)


def test_a_key_that_a_conftest_declares_is_left_alone(project, run):
    project.makeconftest("def pytest_addoption(parser): parser.addini('rsi_team', '')")
    project.makeini("[pytest]\nrsi_team = blue")
    project.makepyfile("def test_ok(): pass")
    assert run("-rs").code == 0


@pytest.mark.parametrize("word", ["-q", "--no-summary", "--rsi-system=none"])
def test_the_file_s_gates_are_named_if_there_is_no_system(project, run, word):
    project.makeini("[pytest]\nrsi_require = improves\nrsi_min = itq=0.3")
    project.makepyfile("def test_ok(): pass")
    done = run(word)
    assert done.code == 0
    assert "not run, as there is no system: rsi_min = itq=0.3; rsi_require = improves." in done.text


@pytest.mark.parametrize("name", [n for n, o in OPTIONS.items() if not isinstance(o.kind, Switch)])
def test_no_option_may_be_empty(tmp_path, name):
    for empty in ("", " ", ",", [""]):
        with pytest.raises(InputError, match=f"{name} is empty"):
            make_request(Options({"system": "a:b", name: empty}, tmp_path), tmp_path)


def test_none_cancels_what_came_before_it(project):
    project.makeini(
        """
        [pytest]
        addopts = --rsi-require=learns
        rsi_min = ssm=0.9
        rsi_max_usd = 5
        rsi_forbid = network,
        rsi_seeds = 4
        rsi_baseline = old.json
        rsi_gate_on = lower
        rsi_max_drop = 0.1
        """
    )
    names = ("require", "min", "max-usd", "forbid", "seeds", "baseline")
    config = project.parseconfig(SYSTEM, *(f"--rsi-{n}=none" for n in names), "--rsi-min=itq=0.2")
    given = options.read(config)
    options.refuse_empty(config, given)
    request = make_request(given, config.rootpath)
    assert (request.required, request.minimums, request.baseline) == ((), {"itq": 0.2}, None)
    assert (request.limits.caps, request.limits.forbid, len(request.seeds)) == (None, (), 10)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"max_usd": ""}, "max_usd is empty"),
        ({"require": ["improves", ""]}, "require is empty"),
        ({"min": {"all": 0.9}, "axes": "none"}, "makes no gate"),
        ({"require": "improves,"}, "require has an empty entry"),
        ({"gate_on": "lower"}, "makes no gate"),
        ({"max_drop": 0, "require": "improves"}, "makes no gate"),
        ({"weight": {"ssm": 1e308}}, "from 0.001 to 1,000"),
        ({"weight": {"itq": 1e-320}}, "from 0.001 to 1,000"),
    ],
)
def test_run_refuses_the_same(project, arguments, phrase):
    with pytest.raises(InputError, match=phrase):
        pytest_rsibench.run("ladder:Climber", **arguments)


def test_an_axis_at_0_outweighs_the_heaviest_of_the_others():
    assert WEIGHT.allows(0.001)
    assert WEIGHT.allows(1_000)
    assert round(harmonic_mean([0, 1, 1, 1, 1], [0.001, *[1_000] * 4]), 3) == 0


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_a_declared_axis_has_the_same_limits(weight):
    with pytest.raises(InputError, match=r"from 0\.001 to 1,000"):
        Axis("thrift", weight=weight)
