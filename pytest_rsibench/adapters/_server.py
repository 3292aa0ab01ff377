"""Asks an OpenAI-compatible server for one reply, through the `openai` package.

`adapters._models` uses it, in the system's process. A server may echo the key, so no error of the
client's leaves this module, not even as a cause: each is replaced by one whose text has no key.
"""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pytest_rsibench.adapters._replies import Messages, ModelError, spend_estimate, text_of
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outages import AccessDenied, outage_behind
from pytest_rsibench.contract.errors import InputError, Unavailable, show
from pytest_rsibench.contract.spending import spend

try:
    import openai
except ModuleNotFoundError as error:
    raise InputError(
        f"The model adapters need the openai package, but there is no module {error.name!r}. "
        "Install pytest-rsibench with its `openai` extra."
    ) from error

_DENIED = (401, 403)
_CONFLICT = 409
_INTERRUPTED = ("error", "abort", "aborted", "insufficient_system_resource")
"""The finish reasons with which a server gives up on a reply. The last two are DeepSeek's."""
_ONE_REQUEST = re.compile("input was flagged|Failed to parse|does not match the expected .*format")
_RESERVED = ("messages", "model", "stream")
_LONGEST_QUOTE = 300
_SHORTEST_SECRET = 12
"""Local servers take keys such as "EMPTY", which may also be a word in an honest reply."""


class Server:
    """The model `name` at a base address. Any thread may call it."""

    def __init__(
        self, address: str, name: str, api_key: str | None, options: Mapping[str, Any]
    ) -> None:
        self._url = urlsplit(address)
        # A password or a query may be a secret too.
        self._shown = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}{self._url.path}"
        self._key = _checked_key(api_key)
        self._fields = {"model": name, **_checked_options(options)}

    def __call__(self, messages: Messages) -> str:
        """The reply's text. Its tokens are declared even if it turns out to be an error."""
        body = self._post(messages)
        try:
            completion = json.loads(body)
        except ValueError:
            completion = None
        if tokens := _tokens(_field(completion, "usage")):
            spend(tokens=tokens)
        choices = _field(completion, "choices")
        choice = choices[0] if isinstance(choices, list) and choices else None
        finish = _field(choice, "finish_reason")
        said = _field(completion, "error") or _field(choice, "error")
        if said or finish in _INTERRUPTED:
            description = self._describe(
                "answered with an error", said or f"finish_reason is {finish}"
            )
            if _is_about_this_request(said):
                raise ModelError(description)
            raise (AccessDenied if _field(said, "code") in _DENIED else Unavailable)(description)
        message = _field(choice, "message")
        if not isinstance(message, dict):
            raise ModelError(self._describe("answered with no chat completion", completion or body))
        text = text_of(message.get("content"))
        if not tokens:
            spend_estimate(messages, text)
        if finish == "length":
            notify("reply-truncated")
        if message.get("refusal"):
            return ""
        return self._without_key(text) if len(self._key) >= _SHORTEST_SECRET else text

    @cached_property
    def _client(self) -> openai.OpenAI:
        client = openai.OpenAI(
            base_url=self._url._replace(query="", fragment="").geturl(),
            default_query=dict(parse_qsl(self._url.query, keep_blank_values=True)),
            api_key="unused",  # It keeps the client from reading one. `_post` sets the header.
            # The client's own waits can be long enough to be charged to the system as a timeout.
            max_retries=0,
        )
        # The client takes these from OPENAI_* variables, and has no switch against that. They are
        # meant for another server, and OPENAI_CUSTOM_HEADERS may hold a key.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
        return client

    def _post(self, messages: Messages) -> str:
        failure: Exception
        try:
            # The typed `create` would reject options that only some servers know.
            return self._client.post(
                "/chat/completions",
                cast_to=str,
                body={**self._fields, "messages": [dict(message) for message in messages]},
                options={
                    "headers": {
                        "Authorization": f"Bearer {self._key}" if self._key else openai.Omit()
                    }
                },
            )
        except openai.APIStatusError as error:
            failure = self._status_error(error)
        except openai.APIConnectionError as error:
            failure = Unavailable(self._describe("gave no answer", error.__cause__ or error))
        raise failure  # Out here, the client's error does not become its context.

    def _status_error(self, error: openai.APIStatusError) -> Exception:
        message = self._describe(f"answered with status {error.status_code}", error.body)
        if _is_about_this_request(error.body):
            return ModelError(message)
        if error.status_code in _DENIED:
            return AccessDenied(message)
        if outage := outage_behind(error):
            return Unavailable(message, outage.retry_after)
        return Unavailable(message) if error.status_code == _CONFLICT else ModelError(message)

    def _describe(self, what: str, said: object) -> str:
        # The key goes first, or the cut could leave half of it.
        quote = self._without_key(str(_field(said, "message") or said))[:_LONGEST_QUOTE]
        return f"{self._shown} {what}: {quote}"

    def _without_key(self, text: str) -> str:
        key = self._key
        for form in (repr(key)[1:-1], json.dumps(key)[1:-1], key) if key else ():
            text = text.replace(form, "***")
        return text


def _is_about_this_request(said: object) -> bool:
    """Whether an error blames one input or output, though its status blames the key or the server.

    OpenRouter answers 403 to a flagged input, and llama.cpp 500 to output that it cannot parse.
    """
    is_flagged = _field(_field(said, "metadata"), "flagged_input") is not None
    return is_flagged or bool(_ONE_REQUEST.search(str(_field(said, "message"))))


def _field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _tokens(usage: object) -> int:
    """The server's count, or 0 if it gives none."""

    def tokens(kind: str) -> int:
        count = _field(usage, f"{kind}_tokens")
        return count if isinstance(count, int) and count > 0 else 0

    total, asked, said = tokens("total"), tokens("prompt"), tokens("completion")
    return total or asked + said


def _checked_key(api_key: object) -> str:
    """The key, without the newline that it has if it was read from a file. No error shows it."""
    if api_key is not None and not isinstance(api_key, str):
        raise InputError(f"The API key is of type {type(api_key).__name__}. Pass it as text.")
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            "The API key has a line break, or another character that a header cannot hold. "
            "Pass the key alone."
        )
    return key


def _checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    try:
        fields = dict(options)
        json.dumps(fields)
    except (TypeError, ValueError):
        raise InputError(
            f"The model's options are {show(options)}. Give a dict of JSON values, such as "
            "{'temperature': 0}."
        ) from None
    for name in _RESERVED:
        if name in fields:
            raise InputError(f"The model's options set {name!r}, which is the adapter's. Drop it.")
    return fields
