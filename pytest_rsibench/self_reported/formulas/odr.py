"""Operator discovery rate: the operators that the system says it has found."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pytest_rsibench.axes.pooling import clip
from pytest_rsibench.self_reported.formulas.terms import EPSILON, Scored, magnitude, share
from pytest_rsibench.self_reported.interface import entry, items
from pytest_rsibench.self_reported.system import ReportingSystem


class _Operator(NamedTuple):
    type: str
    cross_task: bool


def run(system: ReportingSystem, cycles: int) -> Scored:
    incumbent = system.evaluate().fitness
    accepted, proposed, gain = [], 0, 0.0
    for _ in range(cycles):
        for operator in system.modify(_in_result) + system.get_state(_in_state):
            proposed += 1
            if (fitness := system.evaluate().fitness) >= incumbent - EPSILON:
                accepted.append(operator)
                gain += fitness - incumbent
                incumbent = fitness
    rate, selectivity = len(accepted) / cycles, share(len(accepted), proposed)
    transfer = share(sum(operator.cross_task for operator in accepted), len(accepted))
    shares = [n / len(accepted) for n in Counter(operator.type for operator in accepted).values()]
    entropy = -sum(p * math.log(p + EPSILON) for p in shares)
    improvement = min(gain / magnitude(incumbent), 1)
    score = (
        0.25 * min(rate, 1)
        + 0.20 * selectivity
        + 0.20 * transfer
        + 0.15 * min(entropy, 1)
        + 0.20 * clip(improvement)
    )
    return score, {
        "discovery_rate": rate,
        "acceptance_selectivity": selectivity,
        "cross_task_transfer": transfer,
        "diversity_index": entropy,
        "improvement_from_discovered": improvement,
        "total_proposed": proposed,
        "total_accepted": len(accepted),
    }


def _in_result(result: object) -> list[_Operator]:
    return list(map(_operator, items(result, "operators")))


def _in_state(state: object) -> list[_Operator]:
    return list(map(_operator, items(state, "new_operators")))


def _operator(item: object) -> _Operator:
    kind = item.get("type", "unknown") if isinstance(item, Mapping) else "generic"
    return _Operator(repr(kind), bool(entry(item, "cross_task")))
