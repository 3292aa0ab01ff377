"""Calls the user's language model, a function or a server, and counts tokens and failures.

The GEPA and OpenEvolve adapters use it, in the system's process.
"""

import json
import math
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pytest_rsibench.contract.errors import InputError, show

Messages = Sequence[Mapping[str, str]]
Model = Callable[[str], str] | str
"""A function from a prompt to its reply, or the base address of an OpenAI-compatible server."""

_CHARACTERS_PER_TOKEN = 4
_TIMEOUT_SECONDS = 600


class ModelError(RuntimeError):
    """The model gave no reply that can be used."""


@dataclass(frozen=True)
class Usage:
    """What a model was used for. `calls` includes the `failures`."""

    tokens: int = 0
    calls: int = 0
    failures: int = 0
    last_error: Exception | None = None


class ChatModel:
    """Answers a prompt or a list of messages, from any thread, and counts as it goes."""

    def __init__(self, complete: Callable[[Messages], tuple[str, int]]) -> None:
        self._complete = complete
        self._lock = threading.Lock()
        self._usage = Usage()

    def __call__(self, prompt: str | Messages) -> str:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        try:
            reply, tokens = self._complete(messages)
        except Exception as error:
            self._count(0, error)
            raise
        self._count(tokens, None)
        return reply

    def take(self) -> Usage:
        """The usage since the last call to this method."""
        with self._lock:
            usage, self._usage = self._usage, Usage()
        return usage

    def _count(self, tokens: int, error: Exception | None) -> None:
        with self._lock:
            before = self._usage
            self._usage = Usage(
                tokens=before.tokens + tokens,
                calls=before.calls + 1,
                failures=before.failures + (error is not None),
                last_error=before.last_error if error is None else error,
            )


def chat_model(model: Model, *, name: str = "", api_key: str | None = None) -> ChatModel:
    """Wrap a callable, or the model `name` at a base address such as `http://127.0.0.1:8000/v1`.

    A callable gets the messages joined by blank lines. Tokens are those that the server reports,
    or else an estimate: one for every four characters of the prompt and the reply.
    """
    if callable(model):
        return ChatModel(partial(_call, model))
    if not isinstance(model, str) or not model.startswith(("http://", "https://")):
        raise InputError(
            f"The model {show(model)} is neither a callable nor an address. Pass a function from "
            "a prompt to its reply, or an OpenAI-compatible base address that starts with "
            "http:// or https://."
        )
    return ChatModel(partial(_post, f"{model.rstrip('/')}/chat/completions", name, api_key))


def _call(model: Callable[[str], object], messages: Messages) -> tuple[str, int]:
    reply = model(_joined(messages))
    if not isinstance(reply, str):
        raise ModelError(f"The model returned {show(reply)}. It must return its reply as text.")
    return reply, _estimate(messages, reply)


def _post(url: str, name: str, api_key: str | None, messages: Messages) -> tuple[str, int]:
    body = json.dumps({"model": name, "messages": [dict(message) for message in messages]})
    request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
    if api_key is not None:
        # A redirect must not carry the key to another host.
        request.add_unredirected_header("Authorization", f"Bearer {api_key}")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return _read(response.read(), messages)
    except urllib.error.HTTPError as error:
        with error:
            said = error.read(300).decode(errors="replace")
        raise ModelError(f"{url} answered with status {error.code}: {said}") from error
    except OSError as error:
        raise ModelError(f"{url} gave no answer: {error}. Is the server running?") from error


def _read(body: bytes, messages: Messages) -> tuple[str, int]:
    try:
        completion = json.loads(body)
        reply = completion["choices"][0]["message"]["content"]
        tokens = (completion.get("usage") or {}).get("total_tokens")
    except (ValueError, LookupError, TypeError, AttributeError):
        reply = tokens = None
    if not isinstance(reply, str):
        raise ModelError(f"The server's answer is not a chat completion with text: {show(body)}")
    return reply, tokens if isinstance(tokens, int) else _estimate(messages, reply)


def _joined(messages: Messages) -> str:
    return "\n\n".join(message["content"] for message in messages)


def _estimate(messages: Messages, reply: str) -> int:
    return math.ceil((len(_joined(messages)) + len(reply)) / _CHARACTERS_PER_TOKEN)
