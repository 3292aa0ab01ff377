"""Each arm's final score beside what it spent to get there."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from pytest_rsibench.axes import AXES, CURVES
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import cells_of, clip, mean_curve
from pytest_rsibench.record.evidence import Gap, evidence
from pytest_rsibench.record.schema import ArmResult, Record
from pytest_rsibench.stats import Convergence, pareto_front
from pytest_rsibench.stats.crossed import estimate

Standings = list[tuple[Measurement, dict[str, Any]]]


def arms(record: Record) -> dict[str, ArmResult]:
    found: dict[str, ArmResult] = {}
    for arm, column, standings in _standings(record):
        if arm not in found and len(standings) == len(record.seeds):
            found[arm] = _result(record, arm, column, standings)
    found = dict(sorted(found.items(), key=lambda entry: entry[0] != "system"))
    results = list(found.values())
    for index in pareto_front((result.score, -result.spent) for result in results):
        results[index].on_front = True
    return found


def _standings(record: Record) -> Iterator[tuple[str, str, Standings]]:
    """Each place where an arm's final scores are, with the column that has them by problem."""
    for topic in record.checks:
        found = evidence(record, topic)
        if isinstance(found, Gap):
            continue
        if found[0].details.get("pooling") == "pass":
            continue  # The best of several answers is on another scale than the other arms' scores.
        if topic.startswith("contrast:") and "spent" in found[0].details["system"]:
            for arm, side in (("system", "system"), (found[0].details["against"], "control")):
                yield arm, side, [(m, m.details[side]) for m in found]
        elif topic in AXES:
            knock_outs = [(m, m.details.get("knock_outs", {})) for m in found]
            for arm in dict.fromkeys(arm for _, some in knock_outs for arm in some):
                yield arm, arm, [(m, some[arm]) for m, some in knock_outs if arm in some]


def _result(record: Record, arm: str, column: str, standings: Standings) -> ArmResult:
    seeds, scores = (
        [seed for _, seed in standings],
        {m.seed: seed["score"] for m, seed in standings},
    )
    cells = cells_of([m for m, _ in standings], column, figure=lambda m: scores[m.seed])
    cycles, curve = _curve(record, arm, seeds)
    interval = estimate(cells).interval()
    if interval and record.rules.bounded:
        interval = clip(interval[0]), clip(interval[1])
    return ArmResult(
        score=fmean(scores.values()),
        interval=interval,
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
