"""Answers `pytest-rsibench practice` for the command `modify`, in the system's process."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pytest_rsibench.contract import Practice, Problem, child_requests
from pytest_rsibench.contract.errors import InputError


def as_json(value: Any) -> str:
    def plain(other: Any) -> object:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.dumps(value, ensure_ascii=False, default=plain)


@contextmanager
def serving_practice(practice: Practice) -> Iterator[None]:
    child_requests.handlers["practice"] = _Requests(practice).answer
    try:
        yield
    finally:
        del child_requests.handlers["practice"]


class _Requests:
    """A problem's id is its position among those that the cycle has been given."""

    def __init__(self, practice: Practice) -> None:
        self._practice, self._problems = practice, list(practice.problems)
        self._adding = threading.Lock()

    def answer(self, action: str, number: int | None, text: str) -> str:
        return as_json(self._result(action, number, text))

    def _result(self, action: str, number: int | None, text: str) -> object:
        practice = self._practice
        if action == "problems":
            return self._listed(practice.problems, 0)
        if action == "remaining":
            return practice.remaining
        if action == "propose":
            problems = practice.propose(json.loads(text))
            with self._adding:
                self._problems += problems
                return self._listed(problems, len(self._problems) - len(problems))
        if number is None or number not in range(len(self._problems)):
            raise InputError(f"There is no problem {number}. Give an id from `practice problems`.")
        problem = self._problems[number]
        if action == "score":
            return practice.score(problem, text)
        if action == "feedback":
            return practice.feedback(problem, text)._asdict()
        return problem.query(json.loads(text)) if action == "query" else practice.expected(problem)

    def _listed(self, problems: Sequence[Problem], first: int) -> list[dict[str, object]]:
        listed = []
        for number, problem in enumerate(problems, first):
            folder = {"folder": str(problem.folder)} if problem.folder else {}
            listed.append({"id": number, "input": problem.input, "seed": problem.seed, **folder})
        return listed
