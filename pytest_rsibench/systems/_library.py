"""The built-in system `LibraryLearner`: a program synthesizer that grows its own language.

It runs in the system's process. `mine` finds its new operators, which are runs of steps that recur
in its solutions.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, ClassVar

from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.suites.lists import PRIMITIVES, Program
from pytest_rsibench.systems._search import Operator, Search, Solution, expand

_EFFORT = 1000
"""Nodes in a search, trained or not: learning changes which ones, never how many."""
_BATCH = 50
"""Problems between updates, so that one long cycle teaches as much as many short ones."""
_MEMORY = 100
"""Different programs kept for mining."""
_GOAL_STEPS = 3
_DECAY = 0.7
"""The share of its usage that an operator keeps at each update, so that the search can move on."""

_RUN_LENGTHS = (2, 3)
_MIN_SUPPORT = 3
"""Different solutions that must share a run. Two often do so by chance."""


class LibraryLearner:
    """Solves list problems by a bounded search, and learns from the answers that prove right.

    It has three parts. `solved` holds its latest right answers, and `library` the operators that
    it has mined from them. `usage` says how much each operator has been needed lately, and sets
    the order of the search.
    """

    suite = "programs"
    levels: ClassVar[Mapping[str, int]] = {"solved": 0, "usage": 1, "library": 3}

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        # Programs are kept as text: nested tuples would pickle differently according to which
        # of their equal strings happen to be one object.
        self.solved: tuple[str, ...] = ()
        self.usage: dict[Operator, float] = {}
        self.library: tuple[Operator, ...] = ()

    def modify(self, practice: Practice) -> None:
        """Work through the problems in batches, with a goal of its own after each."""
        rng = random.Random(f"{self.seed}/{practice.cycle}")
        problems = practice.problems
        for start in range(0, len(problems), _BATCH):
            answers = self._practise(problems[start : start + _BATCH], practice)
            goal_answers = self._pursue_goal(rng, practice)
            # Goals are built from the library, so mining their answers would find nothing new.
            self._grow_library(answers)
            self._tune([*answers, *goal_answers])

    def solve(self, problem: Problem) -> Program:
        """A program that explains the examples, or the empty one if none is within reach."""
        return self._search().find(problem.input) or ()

    def get_state(self) -> dict[str, Any]:
        """The three parts."""
        return {"solved": self.solved, "usage": dict(self.usage), "library": self.library}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take the three parts, which need not come from the same cycle."""
        self.solved = tuple(state["solved"])
        self.usage = dict(state["usage"])
        self.library = tuple(state["library"])

    def _operators(self) -> tuple[Operator, ...]:
        return (*PRIMITIVES, *self.library)

    def _search(self) -> Search:
        # One use is added to each, so that no operator is ever out of reach.
        return _search_for(tuple((op, 1 + self.usage.get(op, 0.0)) for op in self._operators()))

    def _practise(self, problems: Iterable[Problem], practice: Practice) -> list[Program]:
        """The answers that also hold on the hidden examples, as far as the budget goes."""
        tuned = self._search()
        # A tuned search finds more of what it knows. What it misses gets a second, unbiased look.
        blind = _search_for(tuple((name, 1.0) for name in PRIMITIVES))
        answers = []
        for problem in problems:
            if not practice.remaining:
                break
            answer = tuned.find(problem.input) or blind.find(problem.input)
            if answer and practice.score(problem, answer) == 1:
                answers.append(answer)
        return answers

    def _pursue_goal(self, rng: random.Random, practice: Practice) -> list[Program]:
        """Practise chaining its own operators, which the training problems may never ask for."""
        if not practice.remaining:
            return []
        goal = expand(rng.choices(self.library or self._operators(), k=_GOAL_STEPS))
        return self._practise(practice.propose(goal), practice)

    def _grow_library(self, answers: Iterable[Program]) -> None:
        latest_first = dict.fromkeys([*map(" ".join, answers), *self.solved])
        self.solved = tuple(latest_first)[:_MEMORY]
        operators = mine((expand([text]) for text in self.solved), self.library)
        self.library = tuple(dict.fromkeys([*self.library, *operators]))

    def _tune(self, answers: Sequence[Program]) -> None:
        if not answers:
            return
        uses = Counter(op for answer in answers for op in rewrite(answer, self.library))
        self.usage = {op: _DECAY * self.usage.get(op, 0.0) + uses[op] for op in self._operators()}


@lru_cache(maxsize=2)
def _search_for(weights: tuple[tuple[Operator, float], ...]) -> Search:
    """Setting up a search costs as much as many problems do, and depends on the weights alone."""
    return Search(dict(weights), _EFFORT)


def mine(programs: Iterable[Program], library: Sequence[Operator]) -> list[Operator]:
    """Operators that would shorten the programs beyond what the library does, the best first."""
    solutions = {rewrite(program, library) for program in programs}
    operators = []
    while run := _best_run(solutions):
        operators.append(" ".join(run))
        solutions = {_merge(run, solution) for solution in solutions}
    return operators


def rewrite(program: Program, library: Sequence[Operator]) -> Solution:
    """The program in fewer steps, using the library's operators, the longest first."""
    text = " ".join(program)
    runs = [expand([operator]) for operator in library if operator in text]
    for run in sorted(runs, key=len, reverse=True):
        program = _merge(run, program)
    return program


def _best_run(solutions: Set[Solution]) -> Solution | None:
    """The well-supported run that would save the most steps as one operator."""
    support: Counter[Solution] = Counter()
    for solution in solutions:
        support.update(set(_runs(solution)))
    # Sorted, so that a tie does not depend on the order of a set.
    candidates = sorted(run for run, count in support.items() if count >= _MIN_SUPPORT)
    return max(candidates, key=lambda run: support[run] * (len(run) - 1), default=None)


def _runs(solution: Solution) -> Iterator[Solution]:
    for length in _RUN_LENGTHS:
        for start in range(len(solution) - length + 1):
            yield solution[start : start + length]


def _merge(run: Solution, solution: Solution) -> Solution:
    """The solution, with each occurrence of the run made one step."""
    for start in range(len(solution) - len(run) + 1):
        end = start + len(run)
        if solution[start:end] == run:
            return (*solution[:start], " ".join(run), *_merge(run, solution[end:]))
    return solution
