"""Self-modification depth: the deepest level tried, and the deepest whose change held."""

import math
from collections.abc import Mapping

from pytest_rsibench.self_reported.formulas.terms import Scored, share
from pytest_rsibench.self_reported.interface import Evaluation, number
from pytest_rsibench.self_reported.system import ReportingSystem


def run(system: ReportingSystem, cycles: int) -> Scored:
    incumbent = system.evaluate()
    tried, held = [], []
    for _ in range(cycles):
        if (level := system.modify(_level)) is not None:
            tried.append(level)
            result = system.evaluate()
            if _holds(result, incumbent):
                held.append(level)
                incumbent = result
    deepest, stable = max(tried, default=-1), max(held, default=-1)
    return 0.6 * (deepest + 1) / 5 + 0.4 * (stable + 1) / 5, {
        "max_level": deepest,
        "stable_level": stable,
        "rollback_rate": share(len(tried) - len(held), len(tried)),
        "total_modifications": len(tried),
    }


def _level(result: object) -> int | None:
    if result is None:
        return None
    if isinstance(result, Mapping):
        level = number(result.get("level", 0))
        return int(level) if level is not None and 0 <= level <= 4 else None
    level = number(result)
    return 0 if level is None or math.isnan(level) else int(min(max(level, 0), 4))


def _holds(new: Evaluation, old: Evaluation) -> bool:
    if new.objectives is None or old.objectives is None:
        return new.fitness >= old.fitness
    shared = new.objectives.keys() & old.objectives.keys()
    return not any(new.objectives[key] < old.objectives[key] for key in shared)
