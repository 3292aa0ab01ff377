"""Reads a reply leniently: it is right if it holds the expected answer and no other candidate.

The candidates are the expected answers of the task's other problems. The claim `learns` and the
audit `format-only` use this in the main process, on stored answers. It calls no scorer.
"""

import re
from collections.abc import Iterable, Iterator

WORD = re.compile(r"-?\d+(?:\.\d+)?(?!\w)|\w+")
Words = tuple[str, ...]


class LenientReader:
    """Knows a task's expected answers. The time to read a reply does not grow with their count."""

    def __init__(self, expected_answers: Iterable[object]) -> None:
        self._candidates: set[Words] = set()
        for expected in expected_answers:
            self._candidates |= _accepted(expected)
        self._lengths_by_first_word: dict[str, set[int]] = {}
        for answer in self._candidates:
            self._lengths_by_first_word.setdefault(answer[0], set()).add(len(answer))

    def is_right(self, reply: object, expected: object) -> bool:
        """Whether the reply holds a right answer as whole words, and no other candidate."""
        if not isinstance(reply, str):
            return False
        rights = _accepted(expected)
        text = f" {' '.join(_words(reply))} "
        held = [f" {' '.join(right)} " for right in rights]
        if not any(right in text for right in held):
            return False
        for right in held:
            text = text.replace(right, " | ")
        return all(found in rights for found in self._candidates_in(tuple(text.split())))

    def _candidates_in(self, words: Words) -> Iterator[Words]:
        """Each candidate whose words occur among these, in order and with none in between."""
        for start, word in enumerate(words):
            for length in self._lengths_by_first_word.get(word, ()):
                phrase = words[start : start + length]
                if phrase in self._candidates:
                    yield phrase


def _words(text: object) -> Words:
    if isinstance(text, float) and text.is_integer():
        text = f"{text:.0f}"
    return tuple(WORD.findall(str(text).casefold()))


def _accepted(expected: object) -> set[Words]:
    if isinstance(expected, list) and all(isinstance(one, str) for one in expected):
        return {_words(one) for one in expected} - {()}
    if isinstance(expected, str):
        return {_words(expected.rpartition("####")[2])} - {()}
    if isinstance(expected, int | float):
        return {_words(expected)}
    return set()
