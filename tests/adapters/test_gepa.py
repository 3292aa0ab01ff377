import importlib
import random
import re
import runpy
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted.model_server import Raw, serve

from pytest_rsibench import BudgetExhausted, Feedback, Unavailable
from pytest_rsibench.adapters.gepa import Gepa, IndependentSampling
from pytest_rsibench.common import concurrency, outages
from pytest_rsibench.contract.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples" / "gepa"
SMALL = ("rsibench", "--rsi-suite=ticket_suite:suite", "--rsi-seeds=1", "--rsi-cycles=4")
GLUE = """
from scripted_model import model
from pytest_rsibench.adapters.gepa import Gepa

def down(prompt):
    raise RuntimeError("the model is down")

def system():
    return Gepa({})
"""


@pytest.fixture
def example(project):
    for module in EXAMPLE.glob("*.py"):
        shutil.copy(module, project.path)
    return project


@pytest.mark.slow
def test_it_learns_beats_its_control_and_recovers_from_the_shift(example, run):
    done = run(
        *SMALL,
        "--rsi-system=optimizer:system",
        "--rsi-control=optimizer:control",
        "--rsi-axes=itq,mas",
    )
    assert done.code == 0
    contrast = done.record["contrasts"]["optimizer:control"]
    assert contrast["matched"]
    assert contrast["system_score"] > contrast["control_score"] > 0
    assert done.score("mas") > 0


@pytest.mark.slow
def test_the_meter_agrees_with_the_server(example, run):
    model, seen = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["model"], []

    def reply(prompt):
        if "## Feedback" in prompt:
            # No answer is revealed, so guess a team for each topic that scored 0.
            team = ["north", "east", "south"][len(seen) % 3]
            text = model(prompt.replace("is 0 out of 1.", f"is 0. The answer is: {team}"))
        else:
            text = model(prompt)
        seen.append((prompt, len(prompt.split()) + len(text.split())))
        return text

    with serve(reply) as server:
        example.makepyfile(glue=GLUE.format(f"{server.address!r}, 'Go.', name='m', api_key='k'"))
        done = run(*SMALL, "--rsi-system=glue:system", "--rsi-axes=itq")
    assert done.code == 0
    in_exams = [tokens for prompt, tokens in seen if "good morning" in prompt]
    reflections = sum("## Feedback" in prompt for prompt, _ in seen)
    spend = done.record["budget"]["system"]
    in_audits = done.record["budget"]["frozen"]["calls"]["audit"]
    assert spend["spent"] == server.calls - len(in_exams) - in_audits - reflections == 4 * 60
    assert spend["tokens"] + done.record["budget"]["frozen"]["tokens"] == server.tokens
    assert done.record["arms"]["system"]["score"] > 0
    assert (server.last_model, server.last_authorization) == ("m", "Bearer k")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["down, 'Go.'", "model, 'Go.', reflector=down"])
def test_a_model_that_always_fails_is_a_fault(example, run, arguments):
    example.makepyfile(glue=GLUE.format(arguments))
    done = run(*SMALL, "--rsi-system=glue:system", "--rsi-axes=itq")
    assert done.code == 1
    assert "the model is down" in done.text


class Practice:
    """Problems 0 to 19, on which `worth(answer, number)` is the score."""

    def __init__(self, worth, budget=100):
        self.problems = [SimpleNamespace(input=number) for number in range(20)]
        self.worth, self.remaining = worth, budget

    def score(self, problem, answer):
        if not self.remaining:
            raise BudgetExhausted
        self.remaining -= 1
        return self.worth(answer, problem.input)

    def feedback(self, problem, answer):
        return Feedback(self.score(problem, answer), "")

    def expected(self, problem):
        raise RuntimeError("nothing is revealed")


def echo(text):
    """Answers with its prompt."""
    return text.split("\n\n")[0]


def parent(request):
    return re.search("```\n(.*)\n```", request)[1]


def test_no_score_outlives_a_shift_or_set_state():
    system = Gepa(echo, "first", reflector=lambda request: "old")
    system.modify(Practice(lambda answer, _: {"old": 0.9}.get(answer, 0)))
    assert system.get_state()["prompt"] == "old"

    # The stale 0.9 would beat anything that can be had from here on.
    system.set_state({"prompt": "old", "front": ["new"]})
    system.modify(Practice(lambda answer, _: {"new": 0.2}.get(answer, 0)))
    assert system.get_state() == {"prompt": "new", "front": []}


def test_a_prompt_that_wins_somewhere_is_a_parent_in_the_next_cycle():
    def worth(answer, number):
        return float(answer == ("rare" if number % 5 == 0 else "common"))

    parents = []
    system = Gepa(echo, "first", reflector=lambda request: parents.append(parent(request)) or "x")
    system.set_state({"prompt": "rare", "front": ["common", "useless"]})
    system.modify(Practice(worth))
    assert system.get_state() == {"prompt": "common", "front": ["rare"]}
    system.modify(Practice(worth, budget=1000))
    assert set(parents) == {"common", "rare"}


@pytest.mark.parametrize(("kind", "builds"), [(Gepa, True), (IndependentSampling, False)])
def test_only_the_control_never_builds_on_a_new_prompt(kind, builds):
    system = kind(echo, "a", reflector=lambda request: parent(request) + "a")
    for _ in range(2):
        system.modify(practice := Practice(lambda answer, _: len(answer) / 100))
        assert practice.remaining == 0
    # A round costs 16 units, after 10 for the first validation, so a cycle holds five.
    assert system.get_state()["prompt"] == "a" * (11 if builds else 2)


def test_a_reflector_that_fails_now_and_then_is_no_fault():
    replies = iter([None, None, *["better"] * 20])
    system = Gepa(echo, "first", reflector=lambda request: next(replies))
    system.modify(Practice(lambda answer, _: float(answer == "better")))
    assert system.get_state()["prompt"] == "better"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["better", *[None] * 50], ["model-failures"]),
        ([""] * 50, ["no-edit"]),
        (["```\nfirst\n```"] * 50, ["no-edit"]),
        (["better"] * 50, []),
    ],
)
def test_a_reflector_that_is_of_little_use_is_reported(noticed, replies, expected):
    replies = iter(replies)
    Gepa(echo, "first", reflector=lambda _: next(replies)).modify(Practice(lambda *_: 0, 50))
    assert noticed == expected


@pytest.mark.parametrize(("status", "calls"), [(503, 5), (401, 2)])
def test_an_outage_that_gepa_swallows_ends_the_cycle(declared, status, calls):
    replies = iter(["better", *[Raw({}, status, {"Retry-After": "0"})] * 50])
    with serve(lambda prompt: next(replies)) as server, pytest.raises(Unavailable):
        Gepa(echo, "p", reflector=server.address).modify(Practice(lambda answer, _: 0))
    assert server.calls == calls
    assert server.tokens in declared


def test_so_does_an_error_named_by_retry_on(monkeypatch):
    class Busy(Exception):
        retry_after = 60

    def reflector(request):
        raise Busy

    monkeypatch.setattr(outages, "_named_types", [outages.type_name(Busy)])
    with pytest.raises(Busy):
        Gepa(echo, "p", reflector=reflector).modify(Practice(lambda answer, _: 0))


def test_a_batch_s_calls_overlap_and_change_no_figure(monkeypatch):
    def train(model):
        random.seed(0)
        scored = []
        system = Gepa(model, "a", reflector=lambda request: parent(request) + "a")
        system.modify(Practice(lambda *pair: scored.append(pair) or len(pair[0]) / 100, 50))
        return system.get_state(), scored

    def overlapping(text):
        asked.append(text)
        if text in ("a\n\n0", "a\n\n1"):
            both.wait()
        return echo(text)

    alone, both, asked = train(echo), threading.Barrier(2, timeout=60), []
    monkeypatch.setattr(concurrency, "allowed", lambda: 4)
    assert train(overlapping) == alone
    assert len(asked) == 50


def test_a_chat_keeps_its_turns_and_has_one_system_message():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    chat = [{"role": "system", "content": "Be brief."}, *turns]
    with serve(str.upper) as server:
        Gepa(server.address, "Answer.").solve(SimpleNamespace(input=chat))
    merged = {"role": "system", "content": "Answer.\n\nBe brief."}
    assert server.requests[0]["messages"] == [merged, *turns]
    assert len(chat) == 3


@pytest.mark.parametrize(("own", "sent"), [(None, 0), ({}, None), ({"temperature": 1}, 1)])
def test_the_reflector_has_the_model_s_options_unless_it_has_its_own(own, sent):
    with serve(lambda prompt: "x") as server:
        system = Gepa(server.address, "p", options={"temperature": 0}, reflector_options=own)
        system.modify(Practice(lambda answer, _: 0, budget=10))
    by_length = {len(each["messages"]): each.get("temperature") for each in server.requests}
    assert by_length == {2: 0, 1: sent}


def test_a_reply_that_cannot_be_parsed_is_no_answer():
    problem = SimpleNamespace(input=0)
    assert Gepa(echo, "12", parse=int).solve(problem) == 12
    assert Gepa(echo, "twelve", parse=int).solve(problem) is None


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"budget of 7 is too small.*takes 8 units"):
        Gepa(echo, "p").modify(Practice(lambda answer, _: 0, budget=7))
    with pytest.raises(RuntimeError, match="nothing is revealed"):
        Gepa(echo, "p", reveal=True).modify(Practice(lambda answer, _: 0))
    with pytest.raises(InputError, match="'some-model' is neither a callable nor an address"):
        Gepa("some-model", "p")
    with pytest.raises(InputError, match="The prompt is None"):
        Gepa(echo, None)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gepa.api", None)
    monkeypatch.delitem(sys.modules, Gepa.__module__)
    with pytest.raises(
        InputError, match=re.escape("Install pytest-rsibench with its `gepa` extra.")
    ):
        importlib.import_module(Gepa.__module__)


def test_the_scorer_s_words_reach_the_reflector():
    requests = []

    def reflector(request):
        requests.append(request)
        return "new"

    practice = Practice(lambda answer, _: 0, budget=30)
    practice.feedback = lambda *attempt: Feedback(practice.score(*attempt), "Be polite.")
    Gepa(echo, "first", reflector=reflector).modify(practice)
    assert "The score is 0 out of 1. Be polite." in requests[0]
