"""The README's code and the examples, run with the commands that they give."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def command(page, containing):
    """The arguments of the page's pytest command that has this text."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    line = next(line for line in lines if containing in line and re.search(r"\bpytest ", line))
    return shlex.split(line.rpartition("pytest ")[2])


@pytest.fixture
def example(project, run):
    shutil.copytree(ROOT / "examples", project.path / "examples")

    def example(name, *more, containing="--rsi-system"):
        page = ROOT / "examples" / name / "README.md"
        return run(*command(page, containing), *more, subprocess=True)

    return example


def test_the_readme_s_system_improves_and_passes_its_gate(project, run):
    project.makepyfile(lines=blocks(ROOT / "README.md", "python")[0])
    done = run(*command(ROOT / "README.md", "lines:Climber"))
    assert done.code == 0
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert 'name="gate[itq]"' in (project.path / "junit.xml").read_text()


@pytest.mark.slow
def test_the_readme_s_first_run_earns_every_claim_and_axis(run):
    done = run(*command(ROOT / "README.md", "Rewriter"))
    assert done.code == 0
    assert [axis["score"] > 0.05 for axis in done.record["axes"].values()] == [True] * 6
    assert [claim["verdict"] for claim in done.record["claims"].values()] == ["supported"] * 4
    final = done.record["contrasts"]["improves"]["system_score"]
    assert f"from 0.000 to {final:.3f}" in blocks(ROOT / "README.md", "text")[0]
    assert done.record["failures"] == []


@pytest.mark.slow
def test_digits_names_the_axes_that_it_cannot_earn(example):
    sizes = "--rsi-seeds=3", "--rsi-checkpoints=1", "--rsi-cycles=2"
    done = example("digits", *sizes, "--ignore=examples/six_axes")
    assert done.code == 0
    assert done.record["composite"]["missing"] == ["odr", "agg"]
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert "odr not measured: The system has no level-3 part" in done.text


@pytest.mark.parametrize("protocol", ["reported", "measured"])
@pytest.mark.slow
def test_four_functions(example, protocol):
    done = example("four_functions", "--rsi-seeds=4", containing=protocol.title())
    assert (done.code, done.record["protocol"]) == (0, protocol)
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert (done.score("agg") is None) == (protocol == "measured")


@pytest.mark.parametrize("name", ["cma", "dspy", "gepa", "openevolve"])
@pytest.mark.slow
def test_an_adapter_s_example_runs_against_its_control(example, name):
    done = example(name, "--rsi-seeds=1", "--rsi-cycles=2", "--rsi-axes=none")
    assert (done.code, done.record["failures"]) == (0, [])
    (control,) = done.record["settings"]["controls"]
    assert done.record["contrasts"][control]["matched"]


@pytest.mark.slow
def test_an_agent_learns_from_its_episodes_and_not_from_a_placebo(example):
    done = example("gymnasium", "--rsi-axes=none")
    assert (done.code, done.record["failures"]) == (0, [])
    assert [claim["verdict"] for claim in done.record["claims"].values()] == ["supported"] * 2


@pytest.mark.slow
def test_custom_axis(project, example):
    done = example("custom_axis")
    assert done.code == 0
    assert done.record["composite"]["axes"] == ["itq", "thrift", "kept"]
    assert done.score("thrift") == pytest.approx(
        1 - done.record["budget"]["system"]["spent"] / 1800
    )
    assert len((project.path / "thrift.csv").read_text().splitlines()) == 4


@pytest.mark.slow
def test_six_axes_gives_the_full_composite_and_the_figures_of_its_recipe(project, example):
    done = example("six_axes", f"--rsi-dir={project.path / '.rsibench'}", containing="junitxml")
    assert (done.code, done.record["failures"]) == (0, [])
    assert (len(done.record["composite"]["axes"]), done.record["composite"]["missing"]) == (7, [])
    junit = (project.path / "junit.xml").read_text()
    for gate in ("long", "composite", "improves", "beats:decoder:BruteForce"):
        assert f'name="gate[{gate}]"' in junit
    recipe = ROOT / "docs/recipes/six-axes.md"
    assert blocks(recipe, "ini") == [(ROOT / "examples/six_axes/pytest.ini").read_text()]
    page = recipe.read_text().replace("`", "")
    for name, axis in {**done.record["axes"], "composite": done.record["composite"]}.items():
        low, high = axis["interval"]
        assert f"| {name} | {axis['score']:.3f} | {low:.3f} to {high:.3f} |" in page
