import json
from urllib.parse import quote

import pytest

from pytest_rsibench.common import secrets
from pytest_rsibench.common.secrets import remember, without_secrets
from pytest_rsibench.contract.errors import show


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())


@pytest.mark.parametrize(
    "form",
    [
        "run --api-key {} --fast",
        "run --openai_api_key={}",
        "run --password '{}' x",
        'command(solve="run --token {}")',
        'command(solve="run --token \\"{}\\"")',
        "['run', '--hf-token', '{}']",
        "redis://:{}@host:6379/0",
        "https://me:{}@host/a@b",
    ],
)
@pytest.mark.parametrize("secret", ["abc", "sk-12@34+x="])
def test_a_secret_is_known_by_its_place(form, secret):
    masked = without_secrets(form.format(secret))
    assert masked == form.format("[secret]")
    assert without_secrets(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "--max-tokens 100 --tokenizer gpt2 --eos-token END --max-token 5",
        "pytest-rsibench spend --tokens=5",
        "/some/path/file and the-default",
        "ssh://git@host/repo http://host:8080/a@b http://host:80?to=a@b",
        "--token $MY_TOKEN --api-key {key} --password --verbose --private-key ~/.ssh/id",
        "--api-key is required, or pass --token to log in",
    ],
)
def test_honest_text_stays(text, monkeypatch):
    monkeypatch.setenv("KEY", "/some/path")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "the-default")
    remember(text)
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    "option", ["a --api-key {}", "A_TOKEN={} a", "-H 'Bearer {}'", "http://h?key={}&a=b"]
)
def test_a_secret_of_an_option_is_masked_where_it_is_echoed(option):
    remember([option.format("hunter2")])
    assert without_secrets("hunter2 is wrong") == "[secret] is wrong"


@pytest.mark.parametrize("escape", [repr, ascii, json.dumps, quote, lambda x: repr(json.dumps(x))])
def test_an_escaped_secret_is_masked(escape, monkeypatch):
    secret = "pa\\ss'wo\"rd é/1"
    monkeypatch.setenv("PGPASSWORD", secret)
    assert without_secrets(escape(secret)).strip("'\"") == "[secret]"


def test_a_secret_that_was_cut_is_masked(monkeypatch):
    secret = "".join(map(str, range(60)))
    monkeypatch.setenv("MY_KEY", secret)
    assert without_secrets(show(secret)) == "'[secret]...[secret]'"
    assert without_secrets(secret[50:] + "x" * 300) == "[secret]" + "x" * 300
