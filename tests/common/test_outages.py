"""Which errors mean that a service is unavailable, and how long they ask to wait."""

import email.utils
import socket
import time
import urllib.error
from datetime import timedelta
from types import SimpleNamespace

import pytest
from scripted import provider

from pytest_rsibench import Unavailable
from pytest_rsibench.common.outages import outage_behind, type_name


def error_with(**attributes):
    error = RuntimeError("refused")
    vars(error).update(attributes)
    return error


def foreign(package, name):
    base = type(name, (Exception,), {"__module__": f"{package}.exceptions"})
    return type("Derived", (base,), {})()


class Touchy(Exception):
    @property
    def response(self):
        raise RuntimeError("no response yet")


@pytest.mark.parametrize(
    "error",
    [
        Unavailable("down"),
        ConnectionResetError(),
        TimeoutError(),
        socket.gaierror(),
        foreign("requests", "Timeout"),
        foreign("httpx", "NetworkError"),
        foreign("anthropic", "APIConnectionError"),
        *(error_with(status_code=status) for status in (402, 408, 429, 500, 599)),
        error_with(response=SimpleNamespace(status=503)),
        error_with(response={"ResponseMetadata": {"HTTPStatusCode": 503}}),
        urllib.error.HTTPError("url", 429, "slow down", {}, None),
    ],
    ids=repr,
)
def test_an_outage_is_found_however_it_is_wrapped(error):
    caused, during, hidden = KeyError(), KeyError(), KeyError()
    caused.__cause__ = during.__context__ = hidden.__context__ = error
    hidden.__suppress_context__ = True
    assert all(map(outage_behind, [error, caused, during, ExceptionGroup("", [hidden, caused])]))
    assert outage_behind(hidden) is None


@pytest.mark.parametrize(
    "error",
    [
        OSError(),
        SystemExit(503),
        Touchy(),
        foreign("mine", "Timeout"),
        *(error_with(status_code=status) for status in (400, 401, 404, 600, "busy", [503])),
    ],
    ids=repr,
)
def test_other_errors_are_not_unless_they_are_named(error):
    error.__context__ = error
    assert outage_behind(error) is None
    assert outage_behind(error, [type_name(type(error))])


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "7", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "Thu, 01 Jan 1970 00:20:00 GMT"}, 200),
        ({"Retry-After": email.utils.formatdate(0)}, 0),
        ({"Retry-After": "-1"}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
        (None, None),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    error = error_with(response=SimpleNamespace(status_code=429, headers=headers))
    assert outage_behind(error).retry_after == seconds


def test_unavailable_carries_its_own_wait():
    waits = [outage_behind(Unavailable("", x)).retry_after for x in (3, timedelta(minutes=1), None)]
    assert waits == [3, 60, None]


def test_the_errors_of_the_real_client(monkeypatch):
    openai = pytest.importorskip("openai")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def raised(address):
        client = openai.OpenAI(base_url=address, api_key="none", max_retries=0)
        with client, pytest.raises(openai.APIError) as caught:
            client.chat.completions.create(model="mock", messages=[{"content": "Hello"}])
        return caught.value

    with provider.serve() as server:
        server.reset(lambda *_: (429, {"Retry-After": "3"}))
        assert outage_behind(raised(server.address)).retry_after == 3
        server.reset(lambda *_: (401, {}))
        assert outage_behind(raised(server.address)) is None
    with socket.socket() as deaf:  # It holds a port of ours, and does not listen.
        deaf.bind(("127.0.0.1", 0))
        refused = raised(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    # The client's error, and its HTTP library's, are each known without their causes.
    for error in (refused, refused.__cause__):
        error.__cause__ = None
        assert outage_behind(error)
