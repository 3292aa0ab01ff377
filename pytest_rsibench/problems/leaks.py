"""Finds the exam problems that a later version of a history has written down.

`job.identify` calls it in a job. A long input has leaked if it stands in a file of the version. A
short input may stand there by chance, so it has leaked only if the file is an answer key: it has
several inputs beside their answers, and far more than it would with the answers shuffled. What the
first version has too gives the later one no advantage, and is no leak.
"""

import json
import pickle
import random
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.plan.versions import Version
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.problems.identity import content_id, is_exempt
from pytest_rsibench.store.version_files import files_of

_LONG = 20
"""Characters. A shorter input may stand in a file by chance."""
_LARGEST = 64 * 2**20
"""Bytes. A larger file is taken for weights, and is not searched."""
_FEWEST_PAIRS = 5
_TIMES_CHANCE = 5
_SHUFFLES = 10
_MOST_ON_A_LINE = 4
"""A line with more inputs than this holds several entries, as JSON without line breaks does."""
_BLOCK = 2**20
"""Characters that are folded at once. Folding takes many times the memory of the text."""

_INSIDE_A_WORD = re.compile(rb"(?<=[a-z0-9])(?<!\\[nt])[a-z0-9]")


def with_every_file(version: Version) -> Version:
    """The version with all of its files as `changed`, which is how the first one is searched."""
    return replace(version, changed=tuple(files_of(version.value).values()))


def searched_text(file: Path) -> str:
    """The content of a file of any kind. It is empty if the file is too large to search."""
    if file.stat().st_size > _LARGEST:
        return ""
    return file.read_bytes().decode(errors="surrogateescape")


@dataclass
class _Written:
    """What the searched files of one version hold."""

    long_texts: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    """The short inputs that an answer key has."""


class LeakFinder:
    """Is made once for a seed's exam, and then searches each later version.

    Of every version, the `first` too, it reads the files that are listed as `changed`.
    """

    def __init__(
        self, problems: Sequence[DrawnProblem], first: Version, suite_files: Collection[Path]
    ) -> None:
        self._problems = [problem for problem in problems if not is_exempt(problem.task)]
        self._first, self._suite_files = first, suite_files
        self._long: dict[int, set[str]] = {}
        self._short: dict[int, str] = {}
        """Both hold what is searched for, by the position of its problem."""
        self._answers: dict[str, set[bytes]] = {}
        """The ways to write the expected answer of each short input."""
        for position, texts in enumerate(_own_texts(self._problems)):
            long = {text for text in texts if len(_folded(text)) >= _LONG}
            if long:
                self._long[position] = long
            elif texts:
                short = self._short[position] = max(texts, key=len)
                self._answers[short] = _answer_forms(self._problems[position].expected)
        self._long_search = _Search({text for texts in self._long.values() for text in texts})
        self._short_search = _Search(self._answers)

    def leaked(self, version: Version) -> list[DrawnProblem]:
        later = self._read(version)
        if not later.long_texts and not later.answered:
            return []
        first = self._in_first
        new_texts = later.long_texts - first.long_texts
        # Of an input in several parts, the first version may have had some, such as a passage.
        known_texts = later.long_texts | first.long_texts
        newly_answered = later.answered - first.answered
        positions = [at for at, text in self._short.items() if text in newly_answered]
        for at, texts in self._long.items():
            if texts <= known_texts and not texts.isdisjoint(new_texts):
                positions.append(at)
        return [self._problems[at] for at in sorted(positions)]

    @cached_property
    def _in_first(self) -> _Written:
        return self._read(self._first)

    def _read(self, version: Version) -> _Written:
        written = _Written()
        for content in self._contents(version):
            document = _Document(content)
            written.long_texts.update(text for _, _, text in self._long_search.find(document))
            if len(self._answers) >= _FEWEST_PAIRS:
                written.answered |= self._answered_in(document)
        return written

    def _contents(self, version: Version) -> Iterator[str]:
        if isinstance(version.value, str):
            yield version.value
        own = set(self._suite_files)
        if version.tree:
            own = set(map(version.tree.place_of, own))
        for file in version.changed:
            if file not in own:
                yield searched_text(file)

    def _answered_in(self, document: "_Document") -> set[str]:
        """The short inputs that stand beside their answers, if the document is an answer key."""
        beside = document.beside(self._short_search)

        def pairs(answers: Sequence[set[bytes]]) -> set[str]:
            return {
                text
                for text, forms in zip(beside, answers, strict=True)
                if any(document.has_word(beside[text], form) for form in forms)
            }

        real = pairs([self._answers[text] for text in beside])
        if len(real) < _FEWEST_PAIRS:
            return set()
        shuffler, every_answer = random.Random(0), list(self._answers.values())
        shuffled = [pairs(shuffler.sample(every_answer, len(beside))) for _ in range(_SHUFFLES)]
        by_chance = sum(map(len, shuffled)) / _SHUFFLES
        return real if len(real) >= _TIMES_CHANCE * by_chance else set()


class _Search:
    """Finds texts in a document, in any of the forms in which a file may hold them."""

    def __init__(self, texts: Collection[str]) -> None:
        from pytest_rsibench.problems.substrings import Substrings  # NumPy is slow to import.

        self._texts: defaultdict[bytes, list[str]] = defaultdict(list)
        for text in sorted(texts):
            for form in _forms(text):
                self._texts[form].append(text)
        self._substrings = Substrings(self._texts)

    def find(self, document: "_Document") -> Iterator[tuple[int, int, str]]:
        """The start, the end and the text of each occurrence."""
        for start, form in self._substrings.find(document.flat):
            for text in self._texts[form]:
                yield start, start + len(form), text


class _Document:
    """One file's content, folded as the inputs are."""

    def __init__(self, content: str) -> None:
        self._is_binary = "\0" in content
        blocks, start = [], 0
        while start < len(content):
            end = content.find("\n", start + _BLOCK)
            if end < 0:
                end = len(content)
            lines = _without_case(content[start:end]).split("\n")
            words = filter(None, map(str.split, lines))
            blocks.append(_encoded("\n".join(map(" ".join, words))))
            start = end
        self._lines = b"\n".join(filter(None, blocks))
        self.flat = self._lines.replace(b"\n", b" ")
        """The same without line breaks, since a long input may be wrapped."""

    def beside(self, search: _Search) -> dict[str, bytes]:
        """For each text that is found, what else stands on its lines."""
        found = {one for one in search.find(self) if self._is_word(self.flat, one[0], one[1])}
        if not found:
            return {}
        breaks = [-1, *(one.start() for one in re.finditer(b"\n", self._lines)), len(self._lines)]
        by_line = defaultdict(list)
        for occurrence in sorted(found):
            by_line[bisect_left(breaks, occurrence[0])].append(occurrence)

        parts: defaultdict[str, list[bytes]] = defaultdict(list)
        for line, some in by_line.items():
            for number, (start, end, text) in enumerate(some):
                left, right = breaks[line - 1] + 1, breaks[bisect_left(breaks, end)]
                # An entry reaches to the inputs on either side, since one of those may also be
                # its answer.
                if len(some) > _MOST_ON_A_LINE and number > 0:
                    left = some[number - 1][0]
                if len(some) > _MOST_ON_A_LINE and number + 1 < len(some):
                    right = some[number + 1][1]
                # The input is left out, for it may hold its answer, as "max(3, 7)" does.
                parts[text] += [self.flat[left:start], self.flat[end:right]]
        return {text: b"\n".join(some) for text, some in parts.items()}

    def has_word(self, part: bytes, word: bytes) -> bool:
        start = part.find(word)
        while start >= 0 and not self._is_word(part, start, start + len(word)):
            start = part.find(word, start + 1)
        return start >= 0

    def _is_word(self, part: bytes, start: int, end: int) -> bool:
        if self._is_binary:  # A database puts nothing between the cells of a row.
            return True
        return not _INSIDE_A_WORD.match(part, start) and not _INSIDE_A_WORD.match(part, end)


def _own_texts(problems: Sequence[DrawnProblem]) -> list[list[str]]:
    """The texts in each problem's input, less those that other problems have too.

    A version may well hold what problems share, such as an instruction or a passage.
    """
    texts = [_input_texts(pickle.loads(problem.input)) for problem in problems]
    owners: defaultdict[str | tuple[str, ...], set[str | int]] = defaultdict(set)
    for position, (problem, some) in enumerate(zip(problems, texts, strict=True)):
        # A problem that is drawn twice is still one problem. Episodes may differ in what is hidden.
        owner = position if is_interactive(problem.task) else content_id(problem)
        folded = tuple(map(_folded, some))
        owners[folded].add(owner)
        for text in folded:
            owners[text].add(owner)

    def own(some: list[str]) -> list[str]:
        folded = tuple(map(_folded, some))
        unshared = [text for text, key in zip(some, folded, strict=True) if len(owners[key]) == 1]
        is_own_combination = len(owners[folded]) == 1 and all(len(one) >= _LONG for one in folded)
        if not unshared and is_own_combination:
            return some
        return unshared

    return list(map(own, texts))


def _input_texts(given: object) -> list[str]:
    """The texts in an input. One that has none, such as a list of numbers, is taken as JSON."""
    texts = [text for text in _leaves(given) if isinstance(text, str)]
    if not texts:
        with suppress(TypeError, ValueError):
            texts = [json.dumps(given)]
    return [text for text in texts if _folded(text)]


def _answer_forms(expected: object) -> set[bytes]:
    """The ways to write an expected answer, or any one of several that are accepted."""
    forms = set()
    for value in _leaves(expected):
        if isinstance(value, str):  # A worked solution ends in #### and the answer.
            forms |= _forms(value.rpartition("####")[2])
        elif isinstance(value, int | float):
            with suppress(ValueError):  # Python refuses to write a huge integer.
                forms |= _forms(str(value).removesuffix(".0"))
    return forms


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _forms(text: str) -> set[bytes]:
    """A text as it is, and with the escapes that it has in JSON or CSV."""
    in_json = json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
    return {_encoded(_folded(form)) for form in {text, *in_json, text.replace('"', '""')}} - {b""}


def _folded(text: str) -> str:
    return " ".join(_without_case(text).split())


def _without_case(text: str) -> str:
    # Without its zero bytes, ASCII text that was stored as UTF-16 or UTF-32 is found too.
    return unicodedata.normalize("NFC", text.replace("\0", "")).casefold()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # Each byte that was not UTF-8 becomes a question mark.
