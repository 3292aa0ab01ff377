"""Each arm's final score beside what it spent to get there."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from pytest_rsibench.axes import AXES, CURVES
from pytest_rsibench.axes.pooling import mean_curve
from pytest_rsibench.record.evidence import Gap, evidence
from pytest_rsibench.record.schema import ArmResult, Record
from pytest_rsibench.stats import Convergence, pareto_front
from pytest_rsibench.stats.intervals import mean_interval


def arms(record: Record) -> dict[str, ArmResult]:
    standings: dict[str, dict[int | None, dict[str, Any]]] = {}
    for arm, seed, standing in _standings(record):
        standings.setdefault(arm, {}).setdefault(seed, standing)
    found = {
        arm: _result(record, arm, list(seeds.values()))
        for arm, seeds in sorted(standings.items(), key=lambda entry: entry[0] != "system")
        if len(seeds) == len(record.seeds)
    }
    results = list(found.values())
    for index in pareto_front((result.score, -result.spent) for result in results):
        results[index].on_front = True
    return found


def _standings(record: Record) -> Iterator[tuple[str, int | None, dict[str, Any]]]:
    for topic in record.checks:
        if isinstance(found := evidence(record, topic), Gap):
            continue
        for m in found:
            if topic.startswith("contrast:") and "spent" in m.details["system"]:
                yield "system", m.seed, m.details["system"]
                yield m.details["against"], m.seed, m.details["control"]
            elif topic in AXES:
                knock_outs = m.details.get("knock_outs", {})
                yield from ((arm, m.seed, standing) for arm, standing in knock_outs.items())


def _result(record: Record, arm: str, seeds: list[dict[str, Any]]) -> ArmResult:
    scores = [seed["score"] for seed in seeds]
    cycles, curve = _curve(record, arm, seeds)
    return ArmResult(
        score=fmean(scores),
        interval=mean_interval(scores),
        spent=fmean(seed["spent"] for seed in seeds),
        cycles=cycles,
        curve=curve,
        phase=Convergence(curve).phase if curve else None,
    )


def _curve(record: Record, arm: str, seeds: list[dict[str, Any]]) -> tuple[list[int], list[float]]:
    if "curve" in seeds[0]:
        curve = list(map(fmean, zip(*(seed["curve"] for seed in seeds), strict=True)))
        return list(range(1, len(curve) + 1)), curve
    detail = "curve" if arm == "system" else f"curve of {arm}"
    found = evidence(record, CURVES["training"])
    if isinstance(found, Gap) or detail not in found[0].details:
        return [], []
    return found[0].details["cycles"], mean_curve(found, detail)
