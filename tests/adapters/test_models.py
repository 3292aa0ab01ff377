import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted.model_server import Raw, completion, serve

from pytest_rsibench import InputError, Unavailable
from pytest_rsibench.adapters._models import ModelError, Usage, chat_model
from pytest_rsibench.common.outages import AccessDenied

KEY = "sk-made-up-for-this-test"


def test_a_callable_is_counted_from_every_thread(declared):
    model = chat_model(str.upper)
    messages = [{"role": "system", "content": "ab"}, {"role": "user", "content": "cd"}]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(model.in_training, [messages] * 100)) == {"AB\n\nCD"}
    assert (model.take(), declared) == (Usage(calls=100), [3] * 100)
    assert model.take() == Usage()


@pytest.mark.parametrize(("key", "sent"), [(None, None), (f"{KEY}\n", f"Bearer {KEY}")])
def test_nothing_is_sent_unasked(monkeypatch, declared, key, sent):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nApi-Key: ambient")
    with serve(str.upper) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/ambient")
        assert chat_model(server.address + "/", name="small", api_key=key)("one two") == "ONE TWO"
    messages = [{"role": "user", "content": "one two"}]
    assert server.requests == [{"model": "small", "messages": messages}]
    assert "ambient" not in str(server.last_headers)
    assert (server.last_authorization, declared) == (sent, [4])


def test_options_and_the_address_s_query_are_sent():
    options = {"temperature": 0, "max_completion_tokens": 9, "reasoning_effort": "low", "top_k": 1}
    with serve(str.upper) as server:
        chat_model(server.address + "?api-version=1", options=options)("hello")
    assert server.requests[0].items() > options.items()
    assert server.last_path == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (completion(None), ""),
        (completion(None, refusal="I cannot help."), ""),
        (completion([{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "4"}]), "4"),
        (completion("<think>5?</think>\n4"), "4"),
        (completion("5?</think>\n4"), "4"),
        (completion("<think>5? Or"), ""),
        (completion("Use <think> and </think>."), "Use <think> and </think>."),
        (completion(f"You sent {KEY}."), "You sent ***."),
    ],
)
def test_each_shape_of_reply_gives_its_text_and_tokens(declared, noticed, reply, text):
    with serve(lambda prompt: reply) as server:
        assert chat_model(server.address, api_key=KEY)("2 + 2") == text
    assert (declared, noticed) == ([7], [])


def test_a_reply_that_was_cut_off_is_used_and_reported(declared, noticed):
    with serve(lambda prompt: completion("It is", "length")) as server:
        assert chat_model(server.address)("2 + 2") == "It is"
    assert (declared, noticed) == ([7], ["reply-truncated"])


ECHO = {"error": {"message": f"{'x' * 290} {KEY}"}}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Raw(ECHO), Unavailable),
        (completion("It is", "error"), Unavailable),
        *((Raw(ECHO, status), Unavailable) for status in (402, 409, 429, 500)),
        *((Raw(ECHO, status), AccessDenied) for status in (401, 403)),
        (Raw(ECHO, 400), ModelError),
        (Raw({"headers": KEY}), ModelError),
    ],
)
def test_each_error_has_its_kind_and_no_key(declared, reply, kind):
    with serve(lambda prompt: reply) as server, pytest.raises(kind) as caught:
        chat_model(server.address, api_key=KEY)("hello")
    assert (caught.type, caught.value.__context__) == (kind, None)
    assert KEY[:6] not in "".join(traceback.format_exception(caught.value))
    assert (server.calls, sum(declared)) == (1, server.tokens)


def test_training_sits_out_a_short_wait_and_hands_on_a_long_one():
    waits = iter(["0", "0", None, "30"])

    def reply(prompt):
        return "ok" if (wait := next(waits)) is None else Raw({}, 429, {"Retry-After": wait})

    with serve(reply) as server:
        model = chat_model(server.address)
        assert model.in_training("hello") == "ok"
        with pytest.raises(Unavailable) as caught:
            model.in_training("hello")
    assert (server.calls, caught.value.retry_after) == (4, 30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"api_key": f"{KEY}\nmore"}, "has a line break"),
        ({"api_key": KEY.encode()}, "of type bytes"),
        ({"options": {"stream": True}}, "set 'stream'"),
        ({"options": 0.5}, "Give a dict"),
        ({"model": str.upper, "options": {"temperature": 0}}, "inside the function"),
    ],
)
def test_bad_arguments_are_named_without_the_key(arguments, message):
    with serve(str.upper) as server, pytest.raises(InputError, match=message) as caught:
        chat_model(**{"model": server.address, **arguments})
    assert KEY not in str(caught.value)
