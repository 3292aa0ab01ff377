"""Makes users' text safe to display, for every report, error message and command."""

import re

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub Actions obeys a line of a log that starts with `::`, even after white space.
_WORKFLOW_COMMAND = re.compile(r"^[^\S\n]*(?=::)", re.MULTILINE)


def visible(text: str) -> str:
    """Users' text, escaped so that it can neither affect the display nor command a CI runner.

    Wrapping makes new lines, so call this after it. A second call changes nothing.
    """
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return _WORKFLOW_COMMAND.sub(r"\g<0>\\", text)
