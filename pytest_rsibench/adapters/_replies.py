"""Reads the text of chat messages and of a model's replies, in the shapes that servers use.

`adapters._models` and `adapters._server` use it, in the system's process.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from pytest_rsibench.contract.spending import spend

Messages = Sequence[Mapping[str, Any]]

_CHARACTERS_PER_TOKEN = 4


class ModelError(RuntimeError):
    """The model gave no reply that can be used."""


def is_chat(value: object) -> TypeGuard[Messages]:
    """Whether a problem's input is a list of chat messages."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(
        isinstance(each, Mapping) and "role" in each and ("content" in each or "tool_calls" in each)
        for each in value
    )


def text_of(content: object) -> str:
    """A message's text. Its content is text, null, or a list of blocks of several types."""
    if isinstance(content, Mapping):
        return text_of(content.get("text")) if content.get("type", "text") == "text" else ""
    if isinstance(content, list | tuple):
        return "".join(map(text_of, content))
    return "" if content is None else str(content)


def joined(messages: Messages) -> str:
    return "\n\n".join(text_of(message.get("content")) for message in messages)


def spend_estimate(messages: Messages, reply: str) -> None:
    """Declare the tokens of a call for which there is no count."""
    spend(tokens=math.ceil((len(joined(messages)) + len(reply)) / _CHARACTERS_PER_TOKEN))
