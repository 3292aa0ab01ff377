"""Finds the numbers in a short text, as people and models write them. `final_number` calls it."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from pytest_rsibench.suites._data.plain import CURRENCY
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


class Number(NamedTuple):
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
    marks, below = list(readings(found["digits"], ".,")), int(found["below"] or 1)
    if not marks or below == 0:
        return None
    whole, _, part = found["digits"].partition(mark if mark in marks else marks[0])
    whole = re.sub(r"\D", "", whole)
    value = Fraction(Decimal(f"{whole or 0}.{part or 0}{found['power'] or ''}")) / below
    value += int(found["units"] or 0)
    return Number(-value if found["minus"] else value, bool(found["percent"]))
