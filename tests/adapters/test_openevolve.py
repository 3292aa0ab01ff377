import pickle
import random
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted.model_server import Raw, serve

from pytest_rsibench import Unavailable
from pytest_rsibench.adapters.openevolve import OpenEvolve, OpenEvolveControl
from pytest_rsibench.contract.errors import InputError

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "openevolve"
REWRITES = {"diff_based_evolution": False, "database": {"num_islands": 2, "migration_interval": 3}}

GLUE = """
from pytest_rsibench import Suite
from pytest_rsibench.adapters.openevolve import OpenEvolve, OpenEvolveControl

class Height:
    def __init__(self, name):
        self.name = name
    def generate(self, seed):
        return (self.name, seed), self.name
    def evaluate(self, answer, expected):
        with open({log!r}, "a") as log:
            print(expected, file=log)
        return int(answer.split("=")[1]) / 100

suite = Suite(name="heights", train=[Height("train")], heldout=[Height("heldout")],
              cycles=2, budget=12, problems=2)

def system():
    return OpenEvolve("x = 0", {address!r}, name="scripted", batch=2, config={config!r})

def control():
    return OpenEvolveControl("x = 0", {address!r}, name="scripted", batch=2, config={config!r})
"""


def parent(prompt):
    return int(re.search(r"# Current Program\n```python\nx = (-?\d+)", prompt)[1])


def climb(prompt):
    return f"```python\nx = {parent(prompt) + 1}\n```"


def wander(prompt):
    return f"```python\nx = {parent(prompt) + random.choice([-2, -1, 1, 2])}\n```"


def refuse(prompt):
    return Raw({"error": {"message": "the prompt is too long"}}, 400)


def height(code):
    return int(code.split("=")[1])


class Practice:
    def __init__(self, fitness=lambda x: 0.5 + x / 1000, budget=12):
        self.problems = [SimpleNamespace(input=None)]
        self.fitness, self.remaining = fitness, budget

    def score(self, problem, answer):
        self.remaining -= 1
        return self.fitness(height(answer))


def trained(system, seed=0, cycles=3):
    random.seed(seed)
    for _ in range(cycles):
        system.modify(Practice())
    return system


def recording(model, prompts):
    return lambda prompt: prompts.append(prompt) or model(prompt)


def run_glue(project, run, server, *more):
    log = project.path / "scored.txt"
    project.makepyfile(glue=GLUE.format(log=str(log), address=server.address, config=REWRITES))
    options = "--rsi-system=glue:system --rsi-suite=glue:suite --rsi-axes=itq --rsi-seeds=2"
    return run("--rsi-only", *options.split(), *more, subprocess=True), log


def test_the_meter_agrees_with_the_suite_s_count_and_the_server_s(project, run):
    with serve(climb) as server:
        done, log = run_glue(project, run, server, "--rsi-control=glue:control")
    assert (done.code, done.record["failures"]) == (0, [])
    spends = done.record["budget"].values()
    scored = (
        log.read_text().split().count("train") - done.record["budget"]["frozen"]["calls"]["audit"]
    )
    assert sum(spend["spent"] for spend in spends) == scored == 96
    assert sum(spend["tokens"] for spend in spends) == server.tokens > 0
    [contrast] = [each for name, each in done.record["contrasts"].items() if "control" in name]
    assert contrast["matched"]
    assert contrast["system_score"] > contrast["control_score"] == pytest.approx(0.01)


def test_a_model_that_always_fails_is_a_fault(project, run):
    with serve(refuse) as server:
        done, _ = run_glue(project, run, server)
    assert done.code == 1
    assert "failed on all 10 calls" in done.record["failures"][0]["message"]
    assert "the prompt is too long" in done.text


@pytest.mark.parametrize("kind", [OpenEvolve, OpenEvolveControl])
@pytest.mark.parametrize("restored", [False, True])
def test_no_score_outlives_a_shift(kind, restored):
    prompts = []
    system = trained(kind("x = 0", recording(wander, prompts), config=REWRITES))
    state = pickle.loads(pickle.dumps(system.get_state()))
    if restored:
        system = kind("x = 0", recording(wander, prompts), config=REWRITES)
        system.set_state(state)
    assert re.search(r"\b0\.5\d{3}", prompts[-1])
    prompts.clear()
    system.modify(Practice(lambda x: 0.25 - x / 1000))
    assert height(system.solve(None)) < height(state["program"])
    assert not re.search(r"\b0\.[45]\d{3}", "".join(prompts))


def test_the_control_s_prompts_show_only_the_first_program():
    shown = {}
    for kind in (OpenEvolve, OpenEvolveControl):
        trained(kind("x = 0", recording(climb, prompts := []), config=REWRITES))
        shown[kind] = set(re.findall(r"x = \d+", "".join(prompts)))
    assert shown[OpenEvolveControl] == {"x = 0"}
    assert shown[OpenEvolve] > {"x = 0", "x = 1", "x = 2"}


def test_a_seed_repeats_and_every_island_takes_turns():
    first, again, other = (
        trained(OpenEvolve("x = 0", wander, config=REWRITES), seed).get_state()
        for seed in (0, 0, 1)
    )
    assert first == again != other
    _, progress = first["population"]
    assert min(progress.generations) > 0
    assert progress.migrated > 0


def test_replies_without_a_program_end_the_cycle_and_their_tokens_count(declared, noticed):
    with serve(lambda prompt: "No idea.") as server:
        OpenEvolve("x = 0", server.address).modify(practice := Practice())
    assert (server.calls, practice.remaining, sum(declared)) == (10, 11, server.tokens)
    assert noticed == ["no-edit"]


@pytest.mark.parametrize(("good", "expected"), [(1, ["model-failures"]), (50, [])])
def test_a_cycle_in_which_most_calls_fail_is_reported(noticed, good, expected):
    models = iter([*[climb] * good, *[lambda prompt: 1 / 0] * 10])
    OpenEvolve("x = 0", lambda prompt: next(models)(prompt), config=REWRITES).modify(Practice())
    assert noticed == expected


@pytest.mark.parametrize(("status", "calls"), [(503, 5), (403, 2)])
def test_an_outage_that_openevolve_swallows_ends_the_cycle(status, calls):
    def reply(prompt):
        return climb(prompt) if server.calls == 1 else Raw({}, status, {"Retry-After": "0"})

    with serve(reply) as server, pytest.raises(Unavailable):
        OpenEvolve("x = 0", server.address, config=REWRITES).modify(Practice())
    assert server.calls == calls


def test_an_error_in_scoring_is_not_swallowed(declared):
    system = OpenEvolve("x = 0", climb, config=REWRITES)
    with pytest.raises(ZeroDivisionError):
        system.modify(practice := Practice(lambda x: 0.5 / (1 - x)))
    assert (practice.remaining, sum(declared) > 0) == (10, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": None}, "neither a callable nor an address"),
        ({"program": Path("seed.py")}, "Give its source"),
        ({"batch": 0}, "batch is 0"),
        ({"config": {"llm": {}}}, "does not take 'llm'"),
        ({"config": {"database": {"embedding_model": None}}}, "does not take 'embedding_model'"),
        ({"config": {"database": {"num_island": 2}}}, "Did you mean 'num_islands'"),
        ({"config": {"max_code_length": "long"}}, "OpenEvolve refused"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        OpenEvolve(**{"program": "x = 0", "model": climb, **arguments})


def test_too_small_a_budget_is_named():
    with pytest.raises(InputError, match="Lower batch"):
        OpenEvolve("x = 0", climb).modify(Practice(budget=2))


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['openevolve'] = None; import pytest_rsibench.adapters.openevolve"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Install pytest-rsibench with its `openevolve` extra." in done.stderr
