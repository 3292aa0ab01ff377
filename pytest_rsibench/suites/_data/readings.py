"""What a built-in scorer reads in a reply. Replies that are read alike are one answer in a vote.

It runs in a job. A run folder holds a hash of the pickled suite that `run()` was given, so the
class and the functions here must keep their module and name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_rsibench.suites._data import choices, math_answers, plain, stated_text
from pytest_rsibench.suites._data.final_number import stated_number

Reader = Callable[[Any, Any], object]
"""From a reply and the problem's input to the answer that it gives, or None if it gives none."""


@dataclass(frozen=True)
class ReadingScorer:
    score: Callable[..., Any]
    read: Reader
    takes_input: bool = False

    def __call__(self, answer: Any, expected: Any, input: Any = None) -> Any:
        if self.takes_input:
            return self.score(answer, expected, input=input)
        return self.score(answer, expected)


def answer(reply: Any, _: Any) -> str | None:
    stated = stated_text.stated_text(str(reply))
    return stated if any(map(str.isalnum, stated)) else None


def number(reply: Any, _: Any, *, mark: str) -> object:
    return stated_number(plain.as_json(reply), mark)


def math(reply: Any, _: Any) -> object:
    return ["".join(one.split()) for one in math_answers.offered_expressions(str(reply))] or None


def choice(reply: Any, given: Any, *, style: choices.Style, labels: Sequence[str]) -> int | None:
    return choices.picked(reply, choices.options_of(given) or labels, style)
