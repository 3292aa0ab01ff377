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

    number: int
    parent: int
    step: Callable[[Digits], Digits]
    solution: Solution
    dropped: int
    """How many digits it takes off a list. Only `tail` changes the length."""


class Search:
    """The `effort` likeliest programs that behave differently, ready to try on any problem.

    An operator's probability is in proportion to its weight, and a program's is the product of
    its operators'. So the weights and the operators decide what is within reach.
    """

    def __init__(self, weights: Mapping[Operator, float], effort: int) -> None:
        self._nodes = _likeliest(weights, effort)
        self._by_dropped: dict[int, list[_Node]] = {}

    def find(self, examples: Sequence[Example]) -> Program | None:
        """The likeliest program that explains every example, if one is within reach."""
        given, wanted = map(bytes, examples[0])
        # One example rules out nearly every node, at the cost of one step from its parent's result.
        results = [given] * (len(self._nodes) + 1)
        nodes = self._dropping(len(given) - len(wanted)) if wanted else self._nodes
        for number, parent, step, solution, _ in nodes:
            results[number] = result = step(results[parent])
            if result == wanted and _explains(expand(solution), examples):
                return expand(solution)
        return None

    def _dropping(self, count: int) -> list[_Node]:
        """The nodes that take so many digits off a list, and those that they build on."""
        if count not in self._by_dropped:
            needed = set()
            for node in reversed(self._nodes):
                if node.dropped == count or node.number in needed:
                    needed |= {node.number, node.parent}
            self._by_dropped[count] = [node for node in self._nodes if node.number in needed]
        return self._by_dropped[count]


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
    drops = [operator.split().count("tail") for operator in operators]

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
            dropped = drops[rank] + (nodes[parent - 1].dropped if parent else 0)
            nodes.append(_Node(len(nodes) + 1, parent, step, solution, dropped))
            parents.append((cost, solution, *behaviour))
            heapq.heappush(frontier, (cost + costs[0], len(nodes), 0))
    return nodes
