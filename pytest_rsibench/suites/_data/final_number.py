"""The scorer `number`: it reads the number that a reply states, and a worked solution's.

It runs in a job. The first half finds the numbers in a short text, as people and models write them.
The second half, from `number` on, decides which of them is the answer.
"""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from pytest_rsibench.suites._data.plain import CURRENCY, accepted, as_json, is_close
from pytest_rsibench.suites._data.stated_text import Statement, stated_answer
from pytest_rsibench.tables import readings

_LONGEST = 1000
_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w)%-]) - [{CURRENCY}]? )?
    (?: (?P<units> \d{{1,9}} ) \  (?= \d{{1,9}} / \d ) )?  # The 2 of 2 1/2.
    (?P<digits>
        (?: [1-9]\d{{0,2}} (?: [\ \xa0\u202f\u2009'] \d{{3}} (?!\d) )+ | \d+ | (?<![\w.]) \.\d+ )
        (?: [.,] \d+ )*
    )
    (?P<power> [eE] [+-]? \d{{1,3}} (?!\d) )?
    (?: / (?P<below> \d+ ) )?
    (?P<percent> \ ? (?: % | percent\b ) )?
    """,
    re.VERBOSE,
)
_BEFORE_IN_FORMULA = re.compile(r"(?:sqrt|\u221a|\^|_|\\[dt]?frac|\}|log|sin|cos|tan)[({]?$")
_AFTER_IN_FORMULA = re.compile(
    r"\s?(?:\\pi|\u03c0|\\sqrt|\u221a|\^|thousand|[mb]illion)|[abciknxyz]\b"
)
_UNITS_AND_SPACING = re.compile(
    r"(?<=[a-z}])\^\{?[23]\}?|\^\{?\\circ\}?|\\[!,;]|\\(?=[$%])|\\(?:textbf|text|mathrm|mathbf)"
)
_LATEX_FRACTION = re.compile(r"(\d?)\\[dt]?frac(?:\{(-?\d{1,99})\}\{(\d{1,99})\}|(\d)(\d))")
_VULGAR_FRACTION = re.compile(r"(\d?) ?([\u00bc-\u00be\u2150-\u215e])")

_NEAR = 60
"""Characters. Two numbers that are further apart are not offered together."""

# Each of these describes the text between two numbers.
_OR = re.compile(r"(?:\b(?:or|oder|ou|o)\b|或)(?:\W+[^\W\d]+){0,2}\W*$", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:maybe|perhaps|possibly|alternatively|(?:could|might|may) (?:also )?be)\b"
    r"(?:\W+[^\W\d]+){0,2}\W*$",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"[^\w=+*(\u00d7\u00f7\u2192\u21d2>:]*(?:(?:and|to)\b[^\w=]*)?|\W*[A-Z][).]\W*", re.IGNORECASE
)
_OPERATION = re.compile(
    rf" *(?:[-+*/x\u00d7\u00f7]|\\times|\\cdot|plus|minus|times|divided by)[ {CURRENCY}]*"
)

_UNIT = re.compile(r" ?(?!(?:or|and|to)\b)[^\W\d]+")
_DENIED = re.compile(r"(?:\bnot|n't|\u2260)\W{0,4}$", re.IGNORECASE)
_CALCULATION = re.compile(r"(?:(?:[^\w=,;]|\d|\b[a-z]\b|\\[a-z]+|(?<=\d),(?=\d))*+=)+")
_AROUND_A_MARKED_NUMBER = re.compile(
    rf"[\s*{{}}{CURRENCY}]*+\0[\s*{{}}.\u00b0{CURRENCY}]*+(?:[^\W\d][\w\s/{{}}.*]*+)?"
)
"""A number, written as a zero byte, with at most a currency before it and a unit after it."""


class Number(NamedTuple):
    """Stored votes hold a hash of its `repr`, so its name and fields must never change."""

    value: Fraction
    is_percent: bool = False


class Written(NamedTuple):
    """A number where it stands in a text."""

    start: int
    end: int
    number: Number | None
    """None if it is only a piece of a formula, as in 2^10, or of a list such as 1,2,3."""


def plain_notation(text: str) -> str:
    """The text with LaTeX's and Unicode's ways of writing a number turned into plain ones."""
    text = _UNITS_AND_SPACING.sub("", text).replace("{,}", ",")
    text = re.sub("[\u2212\u2013]", "-", text)
    text = _LATEX_FRACTION.sub(lambda f: _mixed(f[1], f"{f[2] or f[4]}/{f[3] or f[5]}"), text)
    text = _VULGAR_FRACTION.sub(lambda f: _mixed(f[1], unicodedata.normalize("NFKC", f[2])), text)
    return text.replace("\u2044", "/")


def numbers_in(text: str, mark: str) -> list[Written]:
    """`mark` is the decimal mark that settles 1,234. A number such as 2,5 shows its own."""
    return [Written(*found.span(), _value(found, text, mark)) for found in _NUMBER.finditer(text)]


def _mixed(last_digit: str, fraction: str) -> str:
    return f"{last_digit} {fraction}" if last_digit else fraction


def _value(found: re.Match[str], text: str, mark: str) -> Number | None:
    before = text[max(found.start() - 8, 0) : found.start()]
    if _BEFORE_IN_FORMULA.search(before) or _AFTER_IN_FORMULA.match(text, found.end()):
        return None
    if len(found[0]) > _LONGEST:
        return None
    possible_marks = list(readings(found["digits"], ".,"))
    below = int(found["below"] or 1)
    if not possible_marks or below == 0:
        return None
    if mark not in possible_marks:
        mark = possible_marks[0]
    whole, _, part = found["digits"].partition(mark)
    whole = re.sub(r"\D", "", whole)
    value = Fraction(Decimal(f"{whole or 0}.{part or 0}{found['power'] or ''}")) / below
    value += int(found["units"] or 0)
    if found["minus"]:
        value = -value
    return Number(value, is_percent=bool(found["percent"]))


def number(answer: Any, expected: Any, *, tolerance: float, mark: str) -> float:
    ours = stated_number(as_json(answer), mark)
    if ours is None:
        return 0.0
    rights = (expected_number(one, mark) for one in accepted(expected))
    return float(any(right and _matches(ours, right, tolerance) for right in rights))


def stated_number(reply: object, mark: str) -> Number | None:
    """The number that a reply gives as its answer. None if it gives none, or hedges."""
    if not isinstance(reply, str):
        return _of_value(reply)
    statement = stated_answer(reply)
    stated, is_hedged = _read(statement, mark)
    if stated is None or is_hedged:
        return None
    for text in (*statement.rivals, statement.later):
        rival = _leading(text, mark)
        if rival and rival[0] and not _matches(rival[0], stated, 0):
            return None
    return stated


def expected_number(cell: object, mark: str) -> Number | None:
    """The number in an expected answer. A worked solution may say "or", and is never a hedge."""
    if not isinstance(cell, str):
        return _of_value(cell)
    stated, is_several = _read(stated_answer(cell), mark)
    has_words = re.search(r"\b(?!and\b)[^\W\d]{3}|####|\\boxed", cell)
    return None if is_several and not has_words else stated


def _of_value(value: object) -> Number | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    if isinstance(value, int):
        return Number(Fraction(value))
    return Number(Fraction(str(value))) if Decimal(value).is_finite() else None


def _read(statement: Statement, mark: str) -> tuple[Number | None, bool]:
    """The number in a statement, and whether another is offered with it."""
    if statement.kind == "marked":
        stated = _alone(statement.text, mark)
        last, is_hedged = _last(f"{statement.before}{statement.text}", mark)
        # "3, \boxed{18}" may end a calculation, so only a word such as "or" makes it a hedge.
        return stated, is_hedged and last == stated and bool(_OR.search(statement.before[-_NEAR:]))
    # "Answer:" may also be the heading of all the working.
    is_heading = statement.kind == "labelled" and len(statement.text.split()) > 5
    if statement.kind == "ending" or (is_heading and statement.after.strip()):
        return _last(statement.ending, mark)
    return _leading(statement.text, mark) or _last(statement.ending, mark)


def _alone(text: str, mark: str) -> Number | None:
    """The number, if that is all that the text holds after any equals sign. x+3 is no number."""
    text = plain_notation(text).rpartition("=")[2]
    found = numbers_in(text, mark)
    if len(found) != 1:
        return None
    around = f"{text[: found[0].start]}\0{text[found[0].end :]}"
    return found[0].number if _AROUND_A_MARKED_NUMBER.fullmatch(around) else None


def _leading(text: str, mark: str) -> tuple[Number | None, bool] | None:
    """As `_read`, for the number that a sentence starts with. None if it starts with none."""
    text = plain_notation(text)
    calculation = _CALCULATION.match(text)
    if calculation:
        text = text[calculation.end() :]
    found = _asserted(text, mark)
    if not found or len(re.findall(r"\w+", text[: found[0].start])) > 2:
        return None
    if len(found) > 1 and _OPERATION.fullmatch(text[found[0].end : found[1].start]):
        return None
    return found[0].number, len(found) > 1 and _offers_both(text, found, 1)


def _last(text: str, mark: str) -> tuple[Number | None, bool]:
    """As `_read`, for the last number of a text."""
    text = plain_notation(text)
    found = _asserted(text, mark)
    if not found:
        return None, False
    last = found[-1].number
    # "17 or 18, so 18" repeats its last number, and still offers two.
    for index in range(len(found) - 1, 0, -1):
        if found[index - 1].number != last:
            return last, _offers_both(text, found, index)
        gap = text[found[index - 1].end : found[index].start]
        if len(gap) > _NEAR or "=" in gap:
            break
    return last, False


def _asserted(text: str, mark: str) -> list[Written]:
    """The numbers of a text, but for those that follow "not"."""
    found = numbers_in(text, mark)
    return [one for one in found if not _DENIED.search(text[max(one.start - 10, 0) : one.start])]


def _offers_both(text: str, found: list[Written], index: int) -> bool:
    """Whether the number at `index` and the one before it are given as alternatives."""
    earlier, later = found[index - 1], found[index]
    gap = text[earlier.end : later.start]
    if len(gap) > _NEAR:
        return False
    if earlier.number and later.number and _matches(earlier.number, later.number, 0):
        return False
    if _DOUBT.search(gap):
        return True
    first_unit, second_unit = _unit(text, earlier), _unit(text, later)
    if _OR.search(gap):
        # "60 minus 15, or 45" and "1.5 hours, or 90 minutes" each say one thing twice.
        ends_a_sum = index > 1 and _OPERATION.fullmatch(text[found[index - 2].end : earlier.start])
        changes_unit = first_unit and second_unit and first_unit != second_unit
        return not (ends_a_sum or changes_unit)
    if text[max(earlier.start - 3, 0) : earlier.start].strip(f" {CURRENCY}").endswith("="):
        return False  # It is the result of a step, and the answer follows on a line of its own.
    return bool(_LIST.fullmatch(gap.removeprefix(second_unit)))


def _unit(text: str, written: Written) -> str:
    unit = _UNIT.match(text, written.end)
    return unit[0] if unit else ""


def _matches(ours: Number, right: Number, tolerance: float) -> bool:
    """50% matches both 50 and 0.5, since data sets write a percentage in either way."""
    pairs = [(ours.value, right.value)]
    if ours.is_percent and not right.is_percent:
        pairs.append((ours.value / 100, right.value))
    if right.is_percent and not ours.is_percent:
        pairs.append((ours.value, right.value / 100))
    is_long_integer = right.value.denominator == 1 and abs(right.value) >= 10**9
    if is_long_integer or abs(right.value) > 10**300:  # No float holds these.
        return any(is_close(one, due, tolerance) for one, due in pairs)
    return any(is_close(one, float(due), tolerance) for one, due in pairs)
