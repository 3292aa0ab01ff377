"""Finds new operators for `LibraryLearner`: runs of steps that recur in its solutions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set

from pytest_rsibench.suites.lists import Program
from pytest_rsibench.systems._search import Operator, Solution, expand

_RUN_LENGTHS = (2, 3)
_MIN_SUPPORT = 3
"""Different solutions that must share a run. Two often do so by chance."""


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
    support = Counter(run for solution in solutions for run in set(_runs(solution)))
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
