"""The scorer `answer`: the text that a reply states, compared as the scorer `text` does."""

import re
from typing import Any

from pytest_rsibench.suites._data import plain
from pytest_rsibench.suites._data.stated import LONGEST, Statement, stated_answer

_REASON = re.compile(r",? (?:because|since)\b.*|, as\b.*", re.DOTALL)
_LATEX_TEXT = re.compile(r"\\text(?:bf)?\{(.*)\}")
_DECORATION = " \t*_`$\"'\u201c\u201d"


def answer(reply: Any, expected: Any) -> float:
    if not isinstance(reply, str):
        return plain.text(reply, expected)
    # The expected answer may itself have several sentences, or say "the answer is".
    if len(reply) <= max(LONGEST, 2 * len(str(expected))) and plain.text(reply, expected):
        return 1.0
    statement = stated_answer(reply)
    if not all(_says(rival, expected) for rival in statement.rivals):
        return 0.0
    return float(any(_says(text, expected) for text in _extents(statement)))


def stated_text(reply: str) -> str:
    """What a reply states, in a form that is the same for replies that state the same."""
    return plain.fold(_undecorated(_REASON.sub("", stated_answer(reply).text)))


def _extents(statement: Statement) -> list[str]:
    """How far the answer may reach. A full stop need not end it, as in "St. Louis"."""
    if statement.kind == "marked":
        return [statement.text]
    if statement.kind != "ending":
        return [statement.text, statement.text + statement.after.partition("\n")[0]]
    earlier, _, last_line = statement.ending.rpartition("\n")
    ends_a_list = bool(earlier) and not earlier.rstrip(" *").endswith(tuple(".:!?\n"))
    return [] if ends_a_list else [statement.text, last_line]


def _says(text: str, expected: Any) -> bool:
    forms = text, _undecorated(text), _undecorated(_REASON.sub("", text))
    return any(plain.text(form, expected) for form in forms if form)


def _undecorated(text: str) -> str:
    text = text.strip(_DECORATION).removesuffix(".").strip(_DECORATION)
    latex = _LATEX_TEXT.fullmatch(text)
    return latex[1] if latex else text
