"""Which of a command's outputs mean an outage."""

import pytest

from pytest_rsibench.common.outage_texts import BUILT_IN, check_pattern, outage_line
from pytest_rsibench.contract.errors import InputError

ERRORS = [
    "API Error: Request rejected (429) · Slow down",
    "ERROR: exceeded retry limit, last status: 429 Too Many Requests",
    "API error 429: quota used up, try again later",
    'API Error: 529 {"type":"error","error":{"type":"overloaded_error"}}',
    "openai.APIConnectionError: Connection error.",
    "Error: connect ECONNREFUSED 127.0.0.1:9",
    "Credit balance is too low",
    "API Error: 400 You have reached your specified API usage limits.",
    "Error: finish_reason is insufficient_system_resource",
    "ValueError: ResponseError(code='server_error', message='Sorry')",
    "429 Too Many Requests",
    '{\n  "error": {\n    "code": "insufficient_quota"\n  }\n}',
]


def is_outage(output="", errors="", given="", failed=False, patterns=BUILT_IN):
    return outage_line(patterns, given, output, errors, failed=failed) is not None


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_counts_on_either_stream_of_a_failure_and_as_the_whole_answer(error):
    assert is_outage(f"Working\n{error}\n", failed=True)
    assert is_outage(errors=f"Working\n{error}\n", failed=True)
    assert is_outage(f"{error}\n")


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_does_not_count_beside_an_answer_or_long_before_a_crash(error):
    assert not is_outage("42", error)
    assert not is_outage(f"{error}\n42")
    assert not is_outage(errors=error + "\nworking" * 10, failed=True)


@pytest.mark.parametrize(
    "answer",
    ["429", "overloaded", "The server is overloaded.", "Add a rate limit.", "Error: no", ""],
)
def test_an_answer_may_speak_of_outages(answer):
    assert not is_outage(answer)


@pytest.mark.parametrize(
    "crash",
    [
        'File "agent.py", line 429, in main',
        "NameError: name 'rate_limit' is not defined",
        "error TS2769: No overload matches this call.",
        "OSError: [Errno 122] Disk quota exceeded",
    ],
)
def test_other_crashes_stay_crashes(crash):
    assert not is_outage(errors=crash, failed=True)


def test_an_input_excuses_only_the_kind_of_outage_that_it_names():
    given = "What does HTTP 429 mean?"
    assert not is_outage("Too Many Requests", given=given)
    assert is_outage("Error: connection refused", given=given)


def test_a_pattern_of_the_users_needs_no_label():
    assert is_outage("All agents are BUSY", patterns=["agents are busy"])
    assert not is_outage("All agents are busy\n42", patterns=["agents are busy"])


@pytest.mark.parametrize(("entry", "says"), [("text:(", "no regular"), ("text:", "empty output")])
def test_a_bad_pattern_is_refused(entry, says):
    with pytest.raises(InputError, match=says):
        check_pattern(entry, "--rsi-retry-on")
