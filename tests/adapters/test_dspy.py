"""The real DSPy, against a model server on loopback."""

import os
import pickle
import runpy
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import dspy
import pytest
from scripted.model_server import serve

from pytest_rsibench import Feedback
from pytest_rsibench.adapters import dspy as adapter
from pytest_rsibench.adapters.dspy import Dspy, FromScratch
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract.errors import InputError

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
TOPICS = ["badge", "chair", "desk", "phone"]
reply = runpy.run_path(str(EXAMPLES / "dspy" / "scripted_lm.py"))["reply"]

GLUE = """
import dspy
from pytest_rsibench.adapters.dspy import Dspy

lm = dspy.LM("openai/scripted", api_base={address!r}, api_key="sk-secret", model_type="chat")
OPTIMIZERS = {{
    "bootstrap": dspy.BootstrapFewShot,
    "search": dspy.BootstrapFewShotWithRandomSearch,
    "gepa": lambda metric: dspy.GEPA(metric, reflection_lm=lm, max_metric_calls=1000),
}}

def system(name):
    return Dspy(dspy.Predict("ticket -> team"), OPTIMIZERS[name], lm=lm, reveal=True)
"""
SUITE = """
from pytest_rsibench import Suite
from ticket_suite import TOPICS, Tickets

TOPICS[:] = ["desk"]  # With one topic, any optimizer can learn it from a handful of problems.
train, heldout = Tickets("seen", "hello", ["south"]), Tickets("unseen", "hi", ["south"])
suite = Suite(name="desks-v1", train=[train], heldout=[heldout], reveal=True)
"""
SMALL = (
    *("rsibench", "--rsi-suite=desks:suite", "--rsi-axes=itq"),
    *("--rsi-cycles=2", "--rsi-budget=20", "--rsi-problems=6"),
)


@pytest.fixture
def server():
    with serve(reply) as server:
        yield server


@pytest.fixture
def glue(project, server):
    shutil.copy(EXAMPLES / "gepa" / "ticket_suite.py", project.path)
    project.makepyfile(glue=GLUE.format(address=server.address), desks=SUITE)


@pytest.mark.parametrize("name", ["bootstrap", "search", "gepa"])
def test_two_cycles_hold_the_budget_and_count_every_token(glue, server, run, name):
    system = f"--rsi-system=glue:system(name={name!r})"
    done = run(*SMALL, system, "--rsi-seeds=1", "--rsi-concurrency=3", subprocess=True)
    assert (done.code, done.record["failures"]) == (0, [])
    spend = done.record["budget"]["system"]
    # The searches ask for far more than the budget, and one bootstrap for less.
    assert spend["spent"] == 40 or (name == "bootstrap" and 0 < spend["spent"] < 40)
    assert done.record["signs"]["calls_after_budget"] == 0
    assert done.record["arms"]["system"]["curve"] == [0, 1, 1]
    assert sum(arm["tokens"] for arm in done.record["budget"].values()) == server.tokens


class Practice:
    """Tickets that all belong to the team `south`, unless another is given."""

    cycle = 1

    def __init__(self, budget=20, team="south"):
        self.problems = [ticket(number) for number in range(8)]
        self.remaining, self.team = budget, team

    def expected(self, problem):
        assert self.remaining, "The adapter called after its budget."
        self.remaining -= 1
        return self.team

    def score(self, problem, answer):
        return float(answer == self.expected(problem))

    def feedback(self, problem, answer):
        return Feedback(self.score(problem, answer), "")


def ticket(number):
    return SimpleNamespace(input=f"Ticket {number}: my {TOPICS[number % 4]} is broken.")


def model(address):
    return dspy.LM(
        "openai/scripted", api_base=address, api_key="sk-secret", model_type="chat", num_retries=0
    )


def make(lm, optimizer=dspy.BootstrapFewShot, kind=Dspy, **options):
    return kind(dspy.Predict("ticket -> team"), optimizer, lm=lm, **{"reveal": True, **options})


def gepa(lm):
    return lambda metric: dspy.GEPA(metric, reflection_lm=lm, max_metric_calls=100)


def test_no_price_list_is_downloaded():
    assert os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] == "True"


def test_a_search_that_is_cut_short_keeps_its_best_and_stops_calling(server):
    lm = model(server.address)
    system = make(lm, gepa(lm))
    system.modify(practice := Practice(budget=30))
    assert practice.remaining == 0
    assert server.calls <= 30
    assert [system.solve(ticket(number)) for number in range(4)].count("south") >= 3


@pytest.mark.parametrize(("kind", "carried"), [(Dspy, True), (FromScratch, False)])
def test_only_the_system_builds_on_the_last_cycle(server, kind, carried):
    system = make(model(server.address), kind=kind)
    system.modify(Practice(team="south"))
    prompts = []
    server.reply = lambda prompt: prompts.append(prompt) or reply(prompt)
    system.modify(Practice(team="east"))
    assert ("south" in prompts[0]) == carried


def test_the_state_restores_the_program_and_holds_no_key_or_address(server):
    program = dspy.Predict("ticket -> team")
    program.set_lm(model(server.address))
    trained, fresh = (
        Dspy(program, lambda metric: dspy.LabeledFewShot(), reveal=True) for _ in range(2)
    )
    trained.modify(Practice())
    stored = pickle.dumps(trained.get_state())
    assert not any(word in stored for word in [b"sk-secret", b"127.0.0.1", b"dspy"])
    assert fresh.solve(ticket(9)) == "north"
    fresh.set_state(pickle.loads(stored))
    assert fresh.solve(ticket(9)) == "south"


def test_a_module_of_two_steps_takes_a_dict_and_names_its_own_output(server):
    class Router(dspy.Module):
        def __init__(self):
            self.guess = dspy.Predict("ticket -> team")
            self.confirm = dspy.Predict("ticket, guess -> team")

        def forward(self, sender, text):
            guess = self.guess(ticket=text).team
            return dspy.Prediction(owner=self.confirm(ticket=text, guess=guess).team)

    system = Dspy(Router(), dspy.BootstrapFewShot, lm=model(server.address), output="owner")
    for _ in range(2):
        practice = Practice(team="north")
        practice.problems = [SimpleNamespace(input={"sender": "Al", "text": ticket(0).input})]
        system.modify(practice)
    assert [len(demos) > 0 for demos in system.get_state()["demos"].values()] == [True, True]
    assert system.solve(practice.problems[0]) == "north"
    with pytest.raises(InputError, match="takes sender, text"):
        system.solve(ticket(0))


def test_overlapping_equal_calls_each_reach_the_model_and_declare_their_cost(server, monkeypatch):
    costs = []
    monkeypatch.setattr(adapter, "spend", lambda tokens, usd: costs.append((tokens, usd)))
    system = make(model(server.address).copy(model="openai/gpt-4o-mini"))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(system.solve, [ticket(0)] * 8)) == {"north"}
    assert server.calls == len(costs) == 8
    assert sum(tokens for tokens, _ in costs) == server.tokens
    assert all(usd > 0 for _, usd in costs)


def test_an_outage_that_dspy_swallows_is_raised(server):
    def down(prompt):
        raise RuntimeError("the model is down")

    class Forgiving(dspy.Predict):
        def forward(self, **inputs):
            try:
                return super().forward(**inputs)
            except Exception:
                return dspy.Prediction(team="unknown")

    server.reply, lm = down, model(server.address)
    with pytest.raises(dspy.LMServerError) as in_training:
        make(lm, dspy.BootstrapFewShotWithRandomSearch).modify(Practice())
    assert server.calls == 1
    with pytest.raises(dspy.LMServerError) as in_exam:
        Dspy(Forgiving("ticket -> team"), dspy.BootstrapFewShot, lm=lm).solve(ticket(0))
    assert outage_behind(in_training.value)
    assert outage_behind(in_exam.value)


def test_a_refused_connection_is_an_outage():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        lm = model(f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1")
        with pytest.raises(dspy.LMError) as error:
            make(lm).modify(Practice())
    assert outage_behind(error.value)


def test_a_reflector_that_always_fails_is_a_fault(server):
    misplaced = model(f"{server.address}/missing").copy(model="openai/reflector")
    with pytest.raises(RuntimeError, match="calls to openai/reflector failed"):
        make(model(server.address), gepa(misplaced)).modify(Practice())


def test_replies_that_never_parse_are_a_fault_and_end_the_search(server):
    server.reply, lm = lambda prompt: "Hello.", model(server.address)
    with pytest.raises(RuntimeError, match="failed on every example"):
        make(lm, gepa(lm)).modify(Practice(budget=4))
    # Two runs for each unit, and DSPy asks again in JSON after each.
    assert server.calls <= 2 * 2 * 4 + 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output": "tean"}, "Did you mean 'team'"),
        ({"optimizer": dspy.BootstrapFewShot()}, "Pass a function"),
        (
            {"optimizer": lambda m: dspy.BootstrapFewShot(m, max_rounds=9), "reveal": False},
            "Raise --rsi-budget",
        ),
    ],
)
def test_a_mistake_says_what_to_do(server, options, words):
    with pytest.raises(InputError, match=words):
        make(model(server.address), **options).modify(Practice(budget=4))


def test_the_scorer_s_words_reach_the_reflection():
    prompts = []

    def recorded(prompt):
        prompts.append(prompt)
        return reply(prompt)

    practice = Practice(budget=30)
    practice.feedback = lambda *attempt: Feedback(practice.score(*attempt), "Be polite.")
    with serve(recorded) as server:
        lm = model(server.address)
        make(lm, gepa(lm)).modify(practice)
    assert any("Be polite." in prompt for prompt in prompts)
