"""Whole runs of the real GEPA and OpenEvolve, against a server that replies as real ones do."""

import json
import re
import sys

import pytest
from scripted.model_server import Raw, completion, serve

pytestmark = pytest.mark.slow

KEY = "sk-made-up-for-this-test"
SMALL = "--rsi-axes=itq --rsi-seeds=1 --rsi-cycles=1 --rsi-problems=4 --rsi-budget=12"
GLUE = """
import os
from pytest_rsibench.adapters.{module} import {kind}

def system():
    return {kind}({arguments}, api_key=os.environ["KEY"])
"""


def speller(prompt):
    """Spells a word backwards, but only once its prompt says so."""
    if "## Feedback" in prompt:
        return "```\nSpell it backwards.\n```"
    return re.search(r"word\d+", prompt)[0][::-1] if "backwards" in prompt else "pardon?"


@pytest.fixture
def measure(project, run, monkeypatch):
    monkeypatch.setenv("KEY", f"{KEY}\n")

    def measure(server, *more, kind="Gepa", as_input=str):
        rows = [{"input": as_input(f"word{n}"), "expected": f"word{n}"[::-1]} for n in range(30)]
        project.makefile(".jsonl", words="\n".join(map(json.dumps, rows)))
        arguments = {
            "Gepa": f"{server.address!r}, 'Reply.'",
            "OpenEvolve": f"'x = 0', {server.address!r}, batch=4",
        }[kind]
        project.makepyfile(glue=GLUE.format(module=kind.lower(), kind=kind, arguments=arguments))
        target = "--rsi-system=glue:system", "--rsi-suite=words.jsonl"
        return run("rsibench", *target, *SMALL.split(), *more)

    return measure


def tokens(done):
    return sum(arm["tokens"] or 0 for arm in done.record["budget"].values())


def audits(done):
    return {audit["kind"] for audit in done.record["audits"]}


def assert_learned(done, server):
    assert (done.code, done.record["failures"]) == (0, [])
    assert [done.record["arms"][arm]["score"] for arm in ("frozen", "system")] == [0, 1]
    assert tokens(done) == server.tokens


def in_blocks(prompt):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Well."}]}
    return completion([thought, {"type": "text", "text": speller(prompt)}])


def after_thinking(prompt):
    return f"<think>Perhaps ```Shout.```</think>\n{speller(prompt)}"


@pytest.mark.parametrize("reply", [in_blocks, after_thinking])
def test_reasoning_is_left_out_of_answers_and_prompts(measure, reply):
    with serve(reply) as server:
        assert_learned(measure(server, "--rsi-concurrency=3"), server)
    prompts = {each["messages"][0]["content"] for each in server.requests if each["messages"][1:]}
    assert prompts == {"Reply.", "Spell it backwards."}


def test_a_chat_is_sent_as_messages(measure):
    with serve(speller) as server:
        done = measure(server, as_input=lambda word: [{"role": "user", "content": word}])
    assert_learned(done, server)
    assert "'role'" not in "".join(each["messages"][-1]["content"] for each in server.requests)


def test_null_content_costs_one_problem_and_a_cut_is_an_audit(measure):
    def reply(prompt):
        if speller(prompt) != "pardon?":
            return speller(prompt)
        cut.append(prompt)
        return completion(None, "length")

    cut = []
    with serve(reply) as server:
        done = measure(server)
    assert_learned(done, server)
    assert done.record["signs"]["notices"] == {"reply-truncated": len(cut)}
    assert "reply-truncated" in audits(done)


def test_a_rate_limit_is_never_a_score(measure):
    def reply(prompt):
        # Calls 6 to 9 outlast a call's own tries, so the cycle starts again.
        limited = server.calls % 5 == 0 or 6 <= server.calls <= 9
        return Raw({}, 429, {"Retry-After": "0"}) if limited else speller(prompt)

    with serve(reply) as server:
        assert_learned(measure(server), server)


@pytest.mark.parametrize("kind", ["Gepa", "OpenEvolve"])
def test_a_refused_key_stops_the_run_and_is_shown_nowhere(measure, project, kind):
    with serve(lambda prompt: Raw({"error": {"message": f"Bad key {KEY}"}}, 401)) as server:
        files = "--rsi-html=report.html", "--junitxml=junit.xml"
        done = measure(server, "--rsi-jobs=1", *files, kind=kind)
    # Gepa's solve() calls the model, so the audit of the untrained system is refused first.
    assert (done.code, server.calls, done.record["failures"]) == (1, 2 if kind == "Gepa" else 1, [])
    assert "refused access" in done.record["stopped"]
    assert done.record["claims"]["improves"]["verdict"] == "not measured"
    assert "status 401: Bad key ***" in done.text
    written = b"".join(path.read_bytes() for path in project.path.rglob("*") if path.is_file())
    assert KEY not in done.text + written.decode(errors="replace")


def test_check_blames_a_refused_key_and_not_the_service(project, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    with serve(lambda prompt: Raw({}, 403)) as server:
        arguments = f"{server.address!r}, 'Reply.'"
        project.makepyfile(glue=GLUE.format(module="gepa", kind="Gepa", arguments=arguments))
        project.makefile(
            ".csv", words="input,expected\n" + "\n".join(f"{n},{n}" for n in range(30))
        )
        command = "-m", "pytest_rsibench", "check", "glue:system", "--suite=words.csv"
        done = project.run(sys.executable, *command)
    assert "Check the API key" in " ".join(done.stdout.str().split())


def test_replies_with_no_edit_are_an_audit(measure):
    with serve(lambda prompt: "```python\nx = 1\n```") as server:
        done = measure(server, kind="OpenEvolve")
    assert "no-edit" in audits(done)
    assert tokens(done) == server.tokens > 0
