"""The scorers `exact`, `text` and `numeric`, and what all the scorers do to a cell."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

from pytest_rsibench.contract.errors import show
from pytest_rsibench.tables import readings

PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
CURRENCY = "$€£¥₹₩₽¢"

_END_PUNCTUATION = ".!?,;: …。\uff01\uff1f"
_ROUNDING = 1e-12


def tidy(text: str) -> str:
    """Normalize what saving a file may change: padding, line endings, spaces and accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " "))
    return (re.sub(r"\r\n?", "\n", text) if "\r" in text else text).strip()


def canonical(value: object) -> str:
    """Text that is the same for equal values, however they were saved."""
    if isinstance(value, str):
        return tidy(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def fold(value: object) -> str:
    """Drop letter case, spacing and end punctuation from a text, so that it can be compared."""
    folded = " ".join(canonical(value).casefold().split())
    return folded.rstrip(_END_PUNCTUATION) or folded


def as_list(cell: object) -> list[Any] | None:
    """A cell that is a list, or the text of one, as a CSV file has it."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(cell))
        # NumPy writes no commas between the items, and Python would join them into one.
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return list(ast.literal_eval(re.sub(r"""(?<=\S['"])\s+(?=['"])""", ", ", cell)))
    return cell if isinstance(cell, list) else None


def is_list_of_text(cell: object) -> bool:
    return isinstance(cell, list) and all(isinstance(item, str) for item in cell)


def accepted(expected: Any) -> list[Any]:
    """Each answer that is right. SQuAD lists them under `text`, and TriviaQA under `aliases`."""
    if is_annotated(expected):
        listed = expected.get("text", expected.get("aliases"))
        return [listed] if isinstance(listed, str) else listed or [""]
    return [
        one
        for item in as_list(expected) or ()
        for one in (accepted(item) if is_annotated(item) else [item])
    ] or [expected]


def is_annotated(cell: Any) -> bool:
    """Whether it is an answer in SQuAD's or TriviaQA's form."""
    return isinstance(cell, Mapping) and (
        {"text", "answer_start"} <= cell.keys() or "aliases" in cell
    )


def exact(answer: Any, expected: Any) -> float:
    answer = as_json(answer)
    if isinstance(answer, str) == isinstance(expected, str):
        return float(
            tidy(answer) == tidy(expected) if isinstance(answer, str) else answer == expected
        )
    if is_list_of_text(expected) and tidy(answer) in map(tidy, expected):
        return 1.0
    # A CSV cell has no type, and a language model answers in text.
    written, value = (answer, expected) if isinstance(answer, str) else (expected, answer)
    written = tidy(written)
    try:
        return float(json.loads(written.lower() if isinstance(value, bool) else written) == value)
    except ValueError:
        return float(bool(PLAIN_NUMBER.fullmatch(written)) and float(written) == value)


def text(answer: Any, expected: Any) -> float:
    if isinstance(answer, str) and fold(answer) in map(fold, [expected, *accepted(expected)]):
        return 1.0
    return exact(answer, expected)


def numeric(answer: Any, expected: Any, *, tolerance: float, mark: str) -> float:
    """`mark` is the column's decimal mark. Text that is no number with it may use the other."""
    answer = as_json(answer)
    if isinstance(answer, str):
        found = readings(re.sub(f"[{CURRENCY}]", "", answer), ".,")
        if found:
            answer = found.get(mark, next(iter(found.values())))
        else:
            answer = _as_float(answer)
            if not math.isfinite(answer):
                return 0.0
    elif not isinstance(answer, int):
        answer = float(answer)
    rights = expected if isinstance(expected, list) else [expected]
    return float(any(is_close(answer, right, tolerance) for right in rights))


def is_close(answer: float | Fraction, expected: float | Fraction, tolerance: float) -> bool:
    """A float may be off by rounding. An int or a fraction is meant exactly."""
    if isinstance(answer, float) and not math.isfinite(answer):
        return False
    # Nothing is relative to 0, so there the rounding is that of numbers near 1.
    rounding = (abs(expected) * _ROUNDING or 1e-15) if isinstance(expected, float) else 0
    return abs(Fraction(answer) - Fraction(expected)) <= tolerance * (1 + _ROUNDING) + rounding


def as_json(answer: Any) -> Any:
    if isinstance(answer, list | tuple):
        return [as_json(item) for item in answer]
    if isinstance(answer, dict):
        return {key: as_json(item) for key, item in answer.items()}
    return answer.tolist() if hasattr(answer, "tolist") else answer


def _as_float(answer: str) -> float:
    try:
        return float(answer)
    except ValueError:
        raise ValueError(
            f"{show(answer)} is not just a number. The scorer `number` finds one in a reply."
        ) from None
