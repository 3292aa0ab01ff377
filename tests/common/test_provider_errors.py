"""Errors that real clients raise inside a stream, or under a misleading status."""

import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pytest_rsibench.common import openai_streams
from pytest_rsibench.common.outages import outage_behind

pytestmark = pytest.mark.slow

LIMIT = "You have reached your specified {}API usage limits. You will regain access on 2026-04-01."


def error_from(call, status, body):
    """What a client raises when a server on loopback gives this reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        try:
            list(call(f"http://127.0.0.1:{server.server_port}"))
        except Exception as error:
            return error
    raise AssertionError("the client raised nothing")


def ask_anthropic(address):
    client = pytest.importorskip("anthropic").Anthropic(
        base_url=address, api_key="x", max_retries=0
    )
    return client.messages.create(model="m", max_tokens=1, messages=[], stream=True)


def ask_openai(address):
    client = pytest.importorskip("openai").OpenAI(base_url=address, api_key="x", max_retries=0)
    return client.chat.completions.create(model="m", messages=[], stream=True)


@pytest.mark.parametrize(
    ("call", "status", "kind", "message", "is_outage"),
    [
        (ask_anthropic, 200, "overloaded_error", "Overloaded", True),
        (ask_anthropic, 200, "invalid_request_error", "The prompt is too long", False),
        (ask_anthropic, 400, "invalid_request_error", "Your credit balance is too low", True),
        (ask_anthropic, 400, "invalid_request_error", "The prompt is too long", False),
        (ask_anthropic, 400, "invalid_request_error", LIMIT.format(""), True),
        (ask_anthropic, 400, "invalid_request_error", LIMIT.format("workspace "), True),
        (ask_openai, 200, "server_error", "Sorry", True),
        (ask_openai, 200, "invalid_request_error", "No", False),
    ],
)
def test_a_client_s_error(call, status, kind, message, is_outage):
    body = json.dumps({"type": "error", "error": {"type": kind, "message": message}})
    if status == 200:
        body = f"event: error\ndata: {body}\n\n"
    error = error_from(call, status, body)
    assert message in str(error)
    assert bool(outage_behind(error)) == is_outage


def responses_stream(status, code):
    """The body of a stream of the Responses API that ends with this status."""
    error = {"code": code, "message": "Sorry"} if code else None
    response = {"id": "r", "object": "response", "output": []}
    events = [
        {"type": "response.created", "response": response},
        {"type": f"response.{status}", "response": {**response, "status": status, "error": error}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def final_response(address):
    client = pytest.importorskip("openai").OpenAI(base_url=address, api_key="x", max_retries=0)
    with client.responses.stream(model="m", input="hi") as stream:
        return stream.get_final_response()


def final_response_async(address):
    async def ask():
        openai = pytest.importorskip("openai")
        async with (
            openai.AsyncOpenAI(base_url=address, api_key="x", max_retries=0) as client,
            client.responses.stream(model="m", input="hi") as stream,
        ):
            return await stream.get_final_response()

    return asyncio.run(ask())


def last_event(address):
    client = pytest.importorskip("openai").OpenAI(base_url=address, api_key="x", max_retries=0)
    *_, event = client.responses.create(model="m", input="hi", stream=True)
    raise ValueError(event.response.error)


@pytest.mark.parametrize("call", [final_response, final_response_async, last_event])
@pytest.mark.parametrize(
    ("status", "code", "is_outage"),
    [
        ("failed", "server_error", True),
        ("failed", "rate_limit_exceeded", True),
        ("failed", "invalid_prompt", False),
        ("incomplete", None, False),
    ],
)
def test_a_responses_stream_that_does_not_complete(call, status, code, is_outage):
    openai_streams.watch()
    error = error_from(call, 200, responses_stream(status, code))
    assert "response.completed" in str(error) or isinstance(error, ValueError)
    assert bool(outage_behind(error)) == is_outage


@pytest.mark.parametrize("steps", ["watch(); import openai", "import openai; watch()"])
def test_streams_are_watched_whenever_openai_is_imported(steps):
    pytest.importorskip("openai")
    steps = steps.replace("openai", "openai.lib.streaming.responses as streams")
    script = (
        f"from pytest_rsibench.common.openai_streams import watch; {steps}; "
        "assert streams.ResponseStreamState.handle_event.__name__ == 'note_and_handle'"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("code", "is_outage"),
    [
        ("throttlingException", True),
        ("serviceUnavailableException", True),
        ("validationException", False),
    ],
)
def test_an_error_in_bedrock_s_stream(code, is_outage):
    exceptions = pytest.importorskip("botocore.exceptions")
    error = exceptions.EventStreamError({"Error": {"Code": code, "Message": ""}}, "ConverseStream")
    assert bool(outage_behind(error)) == is_outage


def test_the_model_client_tells_one_bad_request_from_an_outage():
    from scripted.model_server import Raw, completion, serve

    from pytest_rsibench import Unavailable
    from pytest_rsibench.adapters._replies import ModelError
    from pytest_rsibench.adapters._server import Server

    flagged = {"code": 403, "message": "No", "metadata": {"reasons": [], "flagged_input": "hi"}}
    for reply, kind in [
        (completion("Half of a", finish_reason="abort"), Unavailable),
        (completion("Half of a", finish_reason="insufficient_system_resource"), Unavailable),
        (Raw({"error": flagged}, 403), ModelError),
        (
            Raw({"error": {"code": 500, "message": "Failed to parse input at pos 0"}}, 500),
            ModelError,
        ),
    ]:
        with serve(lambda prompt, reply=reply: reply) as server, pytest.raises(kind):
            Server(server.address, "m", None, {})([{"role": "user", "content": "hi"}])
