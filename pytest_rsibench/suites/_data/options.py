"""The options of a multiple-choice problem, and which of them a value names."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, Literal

from pytest_rsibench.suites._data.plain import as_list, canonical, fold
from pytest_rsibench.tables import column_key, is_empty

OPTION_COLUMNS = ("choices", "options", "endings", "answerchoices")
LETTER_COLUMN = re.compile(r"(?:option|choice|answer|op)?[a-j]|(?:option|choice)\d")

Style = Literal["letter", "index from 0", "index from 1", "text"]
STYLES: tuple[Style, ...] = ("letter", "index from 0", "index from 1", "text")
"""How a column writes the right option."""

_LETTERED_LINE = re.compile(r"^[ \t]*\(?([A-Z])[.):][ \t]+(\S.*)", re.MULTILINE)
_LISTED = re.compile(r"^Options:((?:\n- .*)+)", re.MULTILINE)
_LABEL = re.compile(r"\(?([A-Za-z]) ?[.):] *(?=\S)")
_DECORATION = re.compile(r'\\text(?:bf)?\b|\\[()\[\]]|[*`${}"]')


def options_of(given: object) -> list[Any]:
    """The options in a problem's input, without labels such as "A)" if every one has its own."""
    options = _as_given(given)
    labels = [_LABEL.match(option) if isinstance(option, str) else None for option in options]
    letters = "".join(label[1].upper() for label in labels if label)
    if len(options) > 1 and letters == ascii_uppercase[: len(options)]:
        return [_unlabelled(option) for option in options]
    return options


def _as_given(given: object) -> list[Any]:
    """They are a list, a column for each, or lines of the input's text."""
    if isinstance(given, Mapping):
        lists = [x for key, x in given.items() if column_key(key) in OPTION_COLUMNS]
        if lists and isinstance(lists[0], Mapping):  # ARC has {"text": [...], "label": [...]}.
            return as_list(lists[0].get("text")) or list(lists[0].values())
        if lists:
            return as_list(lists[0]) or []
        found = [x for key, x in given.items() if LETTER_COLUMN.fullmatch(column_key(key))]
        while found and is_empty(found[-1]):  # This problem has fewer options than others.
            found.pop()
        return found
    if not isinstance(given, str):
        return []
    if listed := _LISTED.search(given):
        return listed[1].split("\n- ")[1:]
    lines = _LETTERED_LINE.findall(given)
    in_order = "".join(letter for letter, _ in lines) == ascii_uppercase[: len(lines)]
    return [option for _, option in lines] if in_order and len(lines) > 1 else []


def lettered(given: object, expected: object) -> object:
    """ARC labels a few problems' options 1 to 4, and the rest A to D. This makes all letters."""
    options = given.get("choices") if isinstance(given, Mapping) else None
    labels = as_list(options.get("label")) if isinstance(options, Mapping) else None
    return (
        ascii_uppercase[labels.index(expected)] if labels and expected in labels[:26] else expected
    )


def position(value: object, options: Sequence[Any], style: Style) -> int | None:
    """Which option a value is, read in this style alone."""
    if style == "text":
        # Options may differ in nothing but letter case, as Aa and AA do.
        for form in (canonical, fold, folded_plainly):
            alike = [i for i, option in enumerate(options) if form(option) == form(value)]
            if len({canonical(options[i]) for i in alike}) == 1:
                return alike[0]
        return _labelled_position(value, options)
    word = fold(value).strip("()[]")
    if style == "letter":
        place = ascii_uppercase.find(word.upper()) if len(word) == 1 and word.isascii() else -1
    else:
        place = int(word) - (style == "index from 1") if re.fullmatch(r"\d{1,4}", word) else -1
    return place if 0 <= place < (len(options) or len(ascii_uppercase)) else None


def without_markup(text: str) -> str:
    return _DECORATION.sub("", text).strip()


def folded_plainly(value: object) -> str:
    return fold(without_markup(canonical(value)))


def _labelled_position(value: object, options: Sequence[Any]) -> int | None:
    """The option that is given as both its label and its text, as in "C) 24"."""
    label = _LABEL.match(value) if isinstance(value, str) else None
    place = position(label[1], options, "letter") if label and options else None
    if place is None or folded_plainly(options[place]) != folded_plainly(_unlabelled(str(value))):
        return None
    return place


def _unlabelled(option: str) -> str:
    label = _LABEL.match(option)
    return option[label.end() :] if label else option
