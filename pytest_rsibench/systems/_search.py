"""The bounded search for list programs, likeliest first, that `LibraryLearner` solves with."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from pytest_rsibench.suites.lists import PRIMITIVES, Digits, Example, Program, run

Operator = str
"""One step of a search: a primitive, or several with spaces between them."""
Solution = tuple[Operator, ...]

# An odd and an even length, since some primitives treat the two differently.
_ODD_PROBE = bytes((3, 1, 4, 0, 5, 9, 2, 6, 8, 7, 3))
_EVEN_PROBE = bytes((2, 7, 1, 8, 0, 4, 5, 9, 6, 3, 5, 5))


def expand(operators: Iterable[Operator]) -> Program:
    """The primitives that the operators stand for."""
    return tuple(name for operator in operators for name in operator.split())


class _Node(NamedTuple):
    """A candidate: an earlier one, its parent, followed by one more step."""

    parent: int
    step: Callable[[Digits], Digits]
    solution: Solution


class Search:
    """The `effort` likeliest programs that behave differently, ready to try on any problem.

    An operator's probability is in proportion to its weight, and a program's is the product of
    its operators'. So the weights and the operators decide what is within reach.
    """

    def __init__(self, weights: Mapping[Operator, float], effort: int) -> None:
        self._nodes = _likeliest(weights, effort)

    def find(self, examples: Sequence[Example]) -> Program | None:
        """The likeliest program that explains every example, if one is within reach."""
        given, wanted = map(bytes, examples[0])
        # One example rules out nearly every node, at the cost of one step from its parent's result.
        results = [given]
        for parent, step, solution in self._nodes:
            result = step(results[parent])
            if result == wanted and _explains(expand(solution), examples):
                return expand(solution)
            results.append(result)
        return None


def _explains(program: Program, examples: Iterable[Example]) -> bool:
    return all(run(program, bytes(given)) == bytes(result) for given, result in examples)


def _compile(operator: Operator) -> Callable[[Digits], Digits]:
    first, _, rest = operator.partition(" ")
    if not rest:
        return PRIMITIVES[first]
    head, tail = PRIMITIVES[first], _compile(rest)
    return lambda digits: tail(head(digits))


def _likeliest(weights: Mapping[Operator, float], effort: int) -> list[_Node]:
    """Best-first enumeration. Parents count from 1: number 0 is the empty program."""
    operators = sorted(weights, key=lambda operator: -weights[operator])
    total = sum(weights.values())
    costs = [math.log(total / weights[operator]) for operator in operators]
    steps = [_compile(operator) for operator in operators]

    nodes: list[_Node] = []
    parents: list[tuple[float, Solution, Digits, Digits]] = [(0.0, (), _ODD_PROBE, _EVEN_PROBE)]
    seen: set[tuple[Digits, Digits]] = set()
    # Holds only the likeliest untried child of each parent, as (cost, parent, operator's rank).
    frontier = [(costs[0], 0, 0)]
    while frontier and len(nodes) < effort:
        cost, parent, rank = heapq.heappop(frontier)
        parent_cost, prefix, odd, even = parents[parent]
        if rank + 1 < len(operators):
            heapq.heappush(frontier, (parent_cost + costs[rank + 1], parent, rank + 1))
        step = steps[rank]
        behaviour = step(odd), step(even)
        if behaviour not in seen:
            seen.add(behaviour)
            solution = (*prefix, operators[rank])
            nodes.append(_Node(parent, step, solution))
            parents.append((cost, solution, *behaviour))
            heapq.heappush(frontier, (cost + costs[0], len(nodes), 0))
    return nodes
