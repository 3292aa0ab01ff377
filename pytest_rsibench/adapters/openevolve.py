"""OpenEvolve as a system, and independent sampling as its control."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from pytest_rsibench.adapters._evolution import Evolution, Progress, read_config
from pytest_rsibench.adapters._models import Model, chat_model
from pytest_rsibench.common.notices import notify
from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.contract.errors import InputError, show

__all__ = ["OpenEvolve", "OpenEvolveControl"]

# A reply with no program in it costs no budget, so the budget alone would not end a cycle.
_FRUITLESS_CALLS = 10

_Answer = Callable[[str, Problem], Any]


def _source(code: str, problem: Problem) -> str:
    return code


class _ProgramScorer:
    """Scores every program of one cycle on the same problems."""

    def __init__(self, practice: Practice, batch: int, answer: _Answer) -> None:
        self._practice, self._answer = practice, answer
        self._problems = practice.problems[:batch]
        self.scores: dict[str, float] = {}
        self.evaluated: list[str] = []

    @property
    def left(self) -> int:
        """How many more programs the budget pays for."""
        return self._practice.remaining // len(self._problems)

    def __call__(self, code: str) -> float:
        score = fmean(self._practice.score(p, self._answer(code, p)) for p in self._problems)
        self.scores[code] = score
        self.evaluated.append(code)
        return score


class OpenEvolve:
    """Evolves the source text `program`, with edits that `model` writes.

    `model` is a function from a prompt to its reply, or an OpenAI-compatible base address, which
    takes `name`, `api_key` and `options`, the further fields of each request.
    A program's fitness is its mean score on `batch` problems.
    `answer(code, problem)` makes an answer of a program; by default the answer is its source.
    `config` holds OpenEvolve's own settings for prompts and the database.
    """

    def __init__(
        self,
        program: str,
        model: Model,
        *,
        name: str = "",
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        batch: int = 5,
        answer: _Answer = _source,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(program, str) or not program.strip():
            raise InputError(f"The program is {show(program)}. Give its source, as text.")
        if not isinstance(batch, int) or batch < 1:
            raise InputError(f"batch is {show(batch)}. Give a number of problems, at least 1.")
        self._first, self._batch, self._answer = program, batch, answer
        self._model = chat_model(model, name=name, api_key=api_key, options=options)
        self._config = read_config({} if config is None else config)
        self._best = program
        self._population: list[tuple[str, int]] = []
        self._progress = Progress()

    def modify(self, practice: Practice) -> None:
        judge = _ProgramScorer(practice, self._batch, self._answer)
        if judge.left < 3:
            raise InputError(
                f"A budget of {practice.remaining} pays for {judge.left} programs at "
                f"batch={self._batch}, and a cycle needs 3. Lower batch, or raise --rsi-budget."
            )
        evolution = Evolution(self._config, self._model, judge, self._progress)
        self._populate(evolution, judge)
        parents, already = {code for code, _ in evolution.population}, len(judge.evaluated)
        try:
            _search(evolution, judge)
        finally:
            self._best = max(judge.scores, key=judge.scores.__getitem__)
            self._population, self._progress = evolution.population, evolution.progress
            usage = self._model.take()
        if not usage.calls:
            raise RuntimeError(f"OpenEvolve never called the model: {evolution.last_error}")
        usage.check("model")
        if parents.issuperset(judge.evaluated[already:]):
            notify("no-edit")

    def solve(self, problem: Problem) -> Any:
        return self._answer(self._best, problem)

    def get_state(self) -> dict[str, Any]:
        return {"program": self._best, "population": (list(self._population), self._progress)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._best = state["program"]
        self._population, self._progress = state["population"]

    def _populate(self, evolution: Evolution, judge: _ProgramScorer) -> None:
        """Score the best programs again and add them, since the tasks may have shifted."""
        ranked = dict.fromkeys([self._best, *(code for code, _ in self._population)])
        for code in list(ranked)[: judge.left // 3]:
            judge(code)
        survivors = [(code, island) for code, island in self._population if code in judge.scores]
        if self._best not in dict(survivors):
            survivors.insert(0, (self._best, 0))
        evolution.settle(survivors, judge.scores)


class OpenEvolveControl(OpenEvolve):
    """Independent sampling: each edit is of the first program, and the best is kept.

    It takes the same arguments as `OpenEvolve`.
    """

    def _populate(self, evolution: Evolution, judge: _ProgramScorer) -> None:
        for code in dict.fromkeys([self._best, self._first]):
            judge(code)
        evolution.settle([(self._first, 0)], judge.scores)
        evolution.close()


def _search(evolution: Evolution, judge: _ProgramScorer) -> None:
    fruitless = 0
    while judge.left and fruitless < _FRUITLESS_CALLS:
        before = len(judge.evaluated)
        evolution.step()
        fruitless = fruitless + 1 if len(judge.evaluated) == before else 0
