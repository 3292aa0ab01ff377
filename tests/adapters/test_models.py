from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted.model_server import serve

from pytest_rsibench.adapters._models import ModelError, Usage, chat_model


def test_a_callable_is_counted_from_every_thread():
    model = chat_model(str.upper)
    messages = [{"role": "system", "content": "ab"}, {"role": "user", "content": "cd"}]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(model, [messages] * 100)) == {"AB\n\nCD"}
    assert model.take() == Usage(tokens=300, calls=100)
    assert model.take() == Usage()


def test_an_address_reports_its_tokens_and_gets_no_key_unasked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    with serve(str.upper) as server:
        model = chat_model(server.address + "/", name="small")
        assert model("one two") == "ONE TWO"
    assert model.take() == Usage(tokens=4, calls=1)
    assert (server.last_model, server.last_authorization) == ("small", None)


@pytest.mark.parametrize(
    ("path", "message"), [("", "not a chat completion with text"), ("/wrong", "status 404")]
)
def test_a_bad_answer_is_a_counted_failure(path, message):
    with serve(lambda prompt: None) as server:
        model = chat_model(server.address + path)
        with pytest.raises(ModelError, match=message) as caught:
            model("hello")
    assert model.take() == Usage(calls=1, failures=1, last_error=caught.value)
