"""Takes keys and passwords out of text that is stored or shown. Used in every process."""

import os
import re
from collections.abc import Iterable

HIDDEN = "[secret]"

SECRET_NAME = r"(?:\w*_)?(?:api_?key|secret(?:_key)?|password|(?:access|api|auth|hf)_token)"
"""A pattern for the name of an argument, or a dict's key, that holds a secret."""

_VARIABLE = re.compile(r"(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST = 8
"""A shorter value, such as `none` for a local server, could be an ordinary word."""


def known_secrets() -> list[str]:
    """The value of each environment variable that is named like a secret."""
    values = (os.environ[name].strip() for name in os.environ if _VARIABLE.search(name))
    return [value for value in values if len(value) >= _SHORTEST]


def without_secrets(text: str, secrets: Iterable[str] | None = None) -> str:
    for secret in known_secrets() if secrets is None else secrets:
        text = text.replace(secret, HIDDEN)
    return text


def is_secret_name(name: str) -> bool:
    return bool(re.fullmatch(SECRET_NAME, name, re.IGNORECASE))
