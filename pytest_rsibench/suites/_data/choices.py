"""The scorer `choice`: which option of a multiple-choice problem a reply picks.

The first half finds a problem's options, and which of them a value names. `columns` and `scoring`
use it wherever a data suite is loaded. The second half, from `choice` on, reads a reply, in a job.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, Literal

from pytest_rsibench.suites._data.plain import accepted, as_json, as_list, canonical, fold
from pytest_rsibench.suites._data.stated_text import LONGEST, Statement, sentences, stated_answer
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

_PREFIX = re.compile(r"^(?:option|choice) +", re.IGNORECASE)
_LETTER_FIRST = re.compile(
    r"(?:[(\[]([A-Za-z])[)\]](?! is (?:not|wrong|incorrect))"
    r"|([A-Z])(?=[.):,\n]| +(?:[-\u2013\u2014(]|because|since|as |is (?:the|correct|right)\b)))"
    r"(.*)",
    re.DOTALL,
)
_LETTER = re.compile(
    r"""
    (?<![0-9A-Za-z\u00c0-\u00ff'\u2019-])
    (?! (?:^A|I)\ (?!(?:is|or|and|also|seems|works)\b) [a-z] )  # "A" and "I" are words too.
    ([A-Z]) (?![0-9A-Za-z\u00c0-\u00ff'\u2019-])
    | (?: \bor\  | \( | ^ ) ([a-z]) \b (?!\ [a-z])
    """,
    re.VERBOSE,
)
_DOUBT = re.compile(
    r"\b(?:or|oder|ou|o|maybe|perhaps|possibly|also|could|might|either|both|wait|actually|instead"
    r"|alternatively|equally|too\W{0,4}$|(?<!not )(?:correct|right))\b|或",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:not|never|neither|cannot|wrong|incorrect|unlikely)\b|n't\b", re.I)
_FILLER = re.compile(r"(?:\W|\d|\b(?:and|or|option)\b|\b[a-z]\b)*+", re.IGNORECASE)


def options_of(given: object) -> list[Any]:
    """The options in a problem's input, without labels such as "A)" if every one has its own."""
    options = _as_given(given)
    letters = "".join(_label_of(option).upper() for option in options)
    if len(options) > 1 and letters == ascii_uppercase[: len(options)]:
        return [_unlabelled(option) for option in options]
    return options


def _as_given(given: object) -> list[Any]:
    """The options with any labels that they have."""
    if isinstance(given, Mapping):
        return _options_in_columns(given)
    if isinstance(given, str):
        return _options_in_text(given)
    return []


def _options_in_columns(given: Mapping[Any, Any]) -> list[Any]:
    """The options of an input that lists them in one column, or has a column for each."""
    for key, cell in given.items():
        if column_key(key) not in OPTION_COLUMNS:
            continue
        if isinstance(cell, Mapping):  # ARC has {"text": [...], "label": [...]}.
            return as_list(cell.get("text")) or list(cell.values())
        return as_list(cell) or []
    options = [cell for key, cell in given.items() if LETTER_COLUMN.fullmatch(column_key(key))]
    while options and is_empty(options[-1]):  # This problem has fewer options than others.
        options.pop()
    return options


def _options_in_text(text: str) -> list[str]:
    """The options of an input that lists them under "Options:", or on lines lettered from A."""
    listed = _LISTED.search(text)
    if listed:
        return listed[1].split("\n- ")[1:]
    lines = _LETTERED_LINE.findall(text)
    letters = "".join(letter for letter, _ in lines)
    if len(lines) < 2 or letters != ascii_uppercase[: len(lines)]:
        return []
    return [option for _, option in lines]


def lettered(given: object, expected: object) -> object:
    """ARC labels a few problems' options 1 to 4, and the rest A to D. This makes all letters."""
    if not isinstance(given, Mapping) or not isinstance(given.get("choices"), Mapping):
        return expected
    labels = as_list(given["choices"].get("label")) or []
    if expected not in labels[: len(ascii_uppercase)]:
        return expected
    return ascii_uppercase[labels.index(expected)]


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
        if len(word) != 1 or not word.isascii():
            return None
        place = ascii_uppercase.find(word.upper())
    else:
        if not re.fullmatch(r"\d{1,4}", word):
            return None
        place = int(word)
        if style == "index from 1":
            place -= 1
    count = len(options) or len(ascii_uppercase)
    return place if 0 <= place < count else None


def without_markup(text: str) -> str:
    return _DECORATION.sub("", text).strip()


def folded_plainly(value: object) -> str:
    return fold(without_markup(canonical(value)))


def _labelled_position(value: object, options: Sequence[Any]) -> int | None:
    """The option that is given as both its label and its text, as in "C) 24"."""
    label = _label_of(value)
    if not label or not options:
        return None
    place = position(label, options, "letter")
    if place is None or folded_plainly(options[place]) != folded_plainly(_unlabelled(str(value))):
        return None
    return place


def _label_of(option: object) -> str:
    """The C of "C) 24", or "" if the option has no label."""
    if not isinstance(option, str):
        return ""
    label = _LABEL.match(option)
    return label[1] if label else ""


def _unlabelled(option: str) -> str:
    label = _LABEL.match(option)
    return option[label.end() :] if label else option


def choice(
    answer: Any, expected: Any, input: Any = None, *, style: Style, labels: Sequence[str] = ()
) -> float:
    """`labels` are the options of a problem whose input has none."""
    options = options_of(input) or labels
    place = picked(answer, options, style)
    if place is None:
        return 0.0
    rights = [position(one, options, style) for one in (expected, *accepted(expected))]
    if place in rights:
        return 1.0
    # Some published problems list one option twice.
    texts = [canonical(options[right]) for right in rights if right is not None and options]
    return float(bool(texts) and canonical(options[place]) in texts)


def picked(answer: object, options: Sequence[Any], style: Style) -> int | None:
    """The position of the one option that an answer picks."""
    answer, reader = as_json(answer), _Reader(options, style)
    if not isinstance(answer, str):
        return reader.bare(answer)
    whole = reader.bare(answer) if len(answer) <= LONGEST else None
    return whole if whole is not None else reader.stated(stated_answer(answer))


@dataclass(frozen=True)
class _Reader:
    """Reads replies to one problem. Its methods give an option's position, or None."""

    options: Sequence[Any]
    style: Style

    def bare(self, value: object) -> int | None:
        """A value that is nothing but an option. A model sees options, and writes their text."""
        index: Style = "index from 1" if self.style == "index from 1" else "index from 0"
        order: tuple[Style, ...] = ("letter", "text", index)
        if type(value) is int:
            order = ("text", index) if self.style == "text" else (index, "text")
        elif self.style == "text":
            order = ("text", "letter", index)
        places = (position(value, self.options, style) for style in order)
        return next((place for place in places if place is not None), None)

    def stated(self, statement: Statement) -> int | None:
        if statement.kind == "ending":
            return self._at_the_end(without_markup(statement.ending))
        text, after = without_markup(statement.text), statement.after
        rest_of_line, _, next_lines = after.partition("\n")
        # An option's own text may have several sentences.
        place = self.bare(without_markup(statement.text + rest_of_line))
        if place is None:
            place = self._in_sentence(text)
        else:
            after = next_lines
        if place is None:
            is_about_options = statement.kind == "marked" or self._named(text)
            return None if is_about_options else self._at_the_end(without_markup(statement.ending))
        rivals = [without_markup(rival) for rival in (*statement.rivals, statement.later) if rival]
        if any(self._named(rival) - {place} for rival in rivals):
            return None
        if self._offers_another(sentences(without_markup(after))[:1], place):
            return None
        return place

    def _at_the_end(self, ending: str) -> int | None:
        """A reply that opens with an option and explains it, or reasons and then names one."""
        lines = [line.strip() for line in ending.splitlines() if line.strip()]
        openings = [self._opening(line) for line in lines[-50:]]
        listed = {opening[0] for opening in openings if opening}
        if len(listed) > 1:
            # It goes through the options. The last line is its verdict, unless it is one of them.
            is_verdict = self.bare(lines[-1]) is not None and self.bare(lines[-2]) is None
            if openings[-1] and not is_verdict:
                return None
        elif lines and (opening := self._opening(ending)):
            place, rest = opening
            return None if self._offers_another(sentences(rest)[:2], place) else place
        naming = [sentence for sentence in sentences(ending)[-20:] if self._named(sentence)]
        if not naming or (not ending.endswith(naming[-1]) and len(self._named(ending)) > 1):
            return None
        if naming[-1].endswith("?") or re.match(r"(?i)(?:or|maybe|perhaps)\b", naming[-1]):
            return None
        return self._in_sentence(naming[-1])

    def _in_sentence(self, sentence: str) -> int | None:
        opening = self._opening(sentence)
        if opening:
            place, rest = opening
            return None if self._offers_another(sentences(rest), place) else place
        named, rest = self._split_off_options(sentence)
        return named.pop() if len(named) == 1 and not _DENIAL.search(rest) else None

    def _opening(self, text: str) -> tuple[int, str] | None:
        """The option that the text starts with, and the rest of the text."""
        text = _PREFIX.sub("", text)
        line, _, rest = text.partition("\n")
        place = self.bare(line)
        if place is not None:
            return place, rest
        lettered = _LETTER_FIRST.fullmatch(text)
        if lettered is None:
            return None
        place = position(lettered[1] or lettered[2], self.options, "letter")
        return None if place is None else (place, lettered[3])

    def _offers_another(self, following: Sequence[str], place: int) -> bool:
        """Whether a sentence lists another option, or names one in doubt. It may argue against."""
        for sentence in following:
            named, rest = self._split_off_options(sentence)
            is_list = bool(_FILLER.fullmatch(rest))
            if is_list and (named - {place} or re.search(r"\d", rest)):
                return True
            if named - {place} and _DOUBT.search(rest) and not _DENIAL.search(rest):
                return True
        return False

    def _named(self, text: str) -> set[int]:
        whole = self.bare(text)
        return {whole} if whole is not None else self._split_off_options(text)[0]

    def _split_off_options(self, text: str) -> tuple[set[int], str]:
        """The options that a text names, by their text or their letter, and the words left over."""
        named = set()
        texts = [folded_plainly(option) for option in self.options]
        # The longest go first, so that "New York" is not also taken for "York".
        for words in sorted(filter(None, set(texts)), key=lambda words: (-len(words), words)):
            pattern = rf"(?<![\w.]){re.escape(words)}(?!\w|\.\d)"
            text, count = re.subn(pattern, " ", text, flags=re.IGNORECASE)
            if count:
                named.add(texts.index(words))
        for capital, small in set(_LETTER.findall(text)):
            place = position(capital or small, self.options or range(10), "letter")
            if place is not None:
                named.add(place)
        return named, text
