"""Real Inspect tasks. Inspect itself scores the same replies, through its mock model."""

import asyncio
import textwrap

import pytest

import pytest_rsibench
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites.data import from_inspect

pytestmark = pytest.mark.slow

REPLIES = """
import re

def reply(prompt):
    n = int(re.search(r"Twice (\\d+)", prompt)[1])
    if "A) " in prompt:
        forms = ["ANSWER: {}", "{}", "Well.\\nANSWER: ({})", "ANSWER: A, B", "ANSWER: D", ""]
        return forms[n % 6].format("ABC"[n % 3])
    return ["{}", "It is {}.", "{} it is", "{}.0", "1{}", "{} or 7"][n % 6].format(2 * n)

class Replier:
    def modify(self, practice): pass
    def get_state(self): return {}
    def set_state(self, state): pass

    def solve(self, problem):
        given = problem.input
        return reply(given if isinstance(given, str) else given[-1]["content"])
"""
TASKS = """
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import choice, match
from inspect_ai.solver import generate, multiple_choice, system_message
from pytest_rsibench.suites.data import from_inspect

def matching(numbers=range(10, 22)):
    samples = [Sample(f"Twice {n}?", target=[str(2 * n), "many"]) for n in numbers]
    solver = [system_message("Be brief."), generate()]
    return Task(samples, solver=solver, scorer=match(numeric=True))

def choosing(numbers=range(10, 22)):
    samples = [Sample(f"Twice {n}?", choices=list("wxyz"), target="ABC"[n % 3]) for n in numbers]
    return Task(samples, solver=multiple_choice(), scorer=choice())

def suite(name):
    return from_inspect(globals()[name](range(3)), test=globals()[name])
"""


@pytest.fixture
def inspect_ai():
    return pytest.importorskip("inspect_ai")


@pytest.mark.parametrize("name", ["matching", "choosing"])
def test_the_scores_are_inspect_s(project, inspect_ai, name):
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    project.makepyfile(replies=REPLIES, evals=TASKS)
    exec(textwrap.dedent(REPLIES + TASKS), names := {})

    def model(messages, *_):
        output = ModelOutput.from_content("mockllm", names["reply"](messages[-1].text))
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    mock = get_model("mockllm/model", custom_outputs=model, memoize=False)
    (log,) = inspect_ai.eval(
        names[name](), mock, display="none", log_dir=str(project.path / "logs")
    )
    theirs = {
        one.messages[-2].text: float(next(iter(one.scores.values())).value == "C")
        for one in log.samples
    }
    result = pytest_rsibench.run(
        "replies:Replier", suite=f"evals:suite(name={name!r})", seeds=1, cycles=1, axes=["none"]
    )
    ours = {
        row["input"] if name == "choosing" else row["input"][-1]["content"]: row["score"]
        for row in result.problems()
    }
    assert ours == theirs
    assert (len(ours), set(ours.values())) == (12, {0, 1})


def test_what_needs_more_than_one_reply_is_refused_by_name(inspect_ai):
    from inspect_ai.agent import react
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import match
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import think

    samples = [Sample("a", target="b"), Sample("c", target="d")]
    for why, how in {
        "needs a sandbox": {"sandbox": "local"},
        "needs tools, for its solver use_tools": {"solver": [use_tools(think()), generate()]},
        "needs tools, for its solver react": {"solver": react()},
        "calls the model more than once": {"solver": [generate(), generate()]},
    }.items():
        with pytest.raises(InputError, match=f"The Inspect task 'mine' {why}"):
            from_inspect(inspect_ai.Task(samples, scorer=match(), name="mine", **how))


def test_a_solver_s_store_reaches_the_scorer(inspect_ai):
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, scorer
    from inspect_ai.solver import solver
    from inspect_ai.util import store

    @solver
    def noting():
        async def solve(state, generate):
            store().set("mark", 0.25)
            return await generate(state)

        return solve

    @scorer(metrics=[])
    def noted():
        async def score(state, target):
            return Score(value=state.store.get("mark", 0))

        return score

    (task,) = from_inspect(
        inspect_ai.Task([Sample("a"), Sample("b")], solver=noting(), scorer=noted())
    ).train
    given, expected = task.generate(0)
    assert asyncio.run(task.evaluate("", expected, input=given)) == 0.25


def scores(task, *replies):
    [rows] = from_inspect(task).train
    given, expected = rows.generate(0)
    return given, [asyncio.run(rows.evaluate(reply, expected, input=given)) for reply in replies]


def test_a_task_s_own_labels_and_system_message_are_used(inspect_ai):
    from inspect_ai.dataset import Sample
    from inspect_ai.model import GenerateConfig
    from inspect_ai.scorer import Score, accuracy, scorer, value_to_float

    def task(metric):
        @scorer(metrics=[metric])
        def verdict():
            async def score(state, target):
                return Score(value="PASS" if state.output.completion == "yes" else "FAIL")

            return score

        config = GenerateConfig(system_message="Be brief.")
        return inspect_ai.Task([Sample("a"), Sample("b")], scorer=verdict(), config=config)

    own = accuracy(to_float=value_to_float(correct="PASS", incorrect="FAIL"))
    given, found = scores(task(own), "yes", "no")
    assert (given[0], found) == ({"role": "system", "content": "Be brief."}, [1, 0])
    with pytest.raises(RuntimeError, match="gave 'PASS', and no metric that says"):
        scores(task(accuracy()), "yes")


GRADED = """
import os
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, accuracy, model_graded_qa, scorer
from pytest_rsibench.suites.data import from_inspect

def samples(numbers):
    return [Sample(f"Twice {n}?", target=str(2 * n)) for n in numbers]

def suite_of(judge):
    train, test = (Task(samples(numbers), scorer=judge) for numbers in ([1, 2], range(10, 16)))
    return from_inspect(train, test=test)

def graded():
    model = get_model("openai-api/local/judge", base_url=os.environ["JUDGE"], api_key="none")
    return suite_of(model_graded_qa(model=model))

@scorer(metrics=[accuracy()])
def choosy():
    async def score(state, target):
        return Score.unscored(reason="refusal") if target.text == "20" else Score(value="C")
    return score

def abstaining():
    return suite_of(choosy())
"""
GRADED_RUN = ("--rsi-system=replies:Replier", "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=none")


def test_an_unscored_sample_is_counted_and_the_run_goes_on(run, project, inspect_ai):
    project.makepyfile(replies=REPLIES, evals=GRADED)
    done = run(*GRADED_RUN, "--rsi-suite=evals:abstaining")
    assert done.code == 0, done.text
    assert [(one["kind"], one["count"]) for one in done.record["failures"]] == [("unscored", 1)]


def test_a_grader_is_capped_and_its_outage_is_the_run_s(run, project, inspect_ai, monkeypatch):
    from scripted.model_server import serve

    project.makepyfile(replies=REPLIES, evals=GRADED)
    with serve(lambda prompt: "GRADE: C") as server:
        monkeypatch.setenv("JUDGE", server.address)
        capped = run(*GRADED_RUN, "--rsi-suite=evals:graded", "--rsi-max-tokens=100")
        assert "--rsi-max-tokens" in capped.record["stopped"]
        assert sum(spend["tokens"] for spend in capped.record["budget"].values()) == server.tokens
        assert server.calls == 1

        server.reply = lambda prompt: 1 / 0
        down = run(*GRADED_RUN, "--rsi-suite=evals:graded", "--rsi-retry-for=0")
    assert "is still unavailable after --rsi-retry-for=0" in down.record["stopped"]
    assert down.record["failures"] == []
