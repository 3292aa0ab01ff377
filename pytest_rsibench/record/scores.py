"""Works out a record's scores: the axes, their composite, each arm's curve and the best version.

`assess` and the plots call it in the main process.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from pytest_rsibench.axes import AXES, CURVES
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import (
    Summary,
    cells_of,
    clip,
    grouped,
    mean_curve,
    pool_control,
    pool_with_means,
)
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import (
    ArmResult,
    AxisResult,
    BestVersion,
    Composite,
    Estimate,
    Record,
)
from pytest_rsibench.stats import Convergence, pareto_front
from pytest_rsibench.stats.crossed import Cell, estimate
from pytest_rsibench.stats.descriptive import harmonic_mean
from pytest_rsibench.stats.intervals import Interval, mean_interval, using_alpha


def score_axis(record: Record, name: str) -> tuple[AxisResult, Summary]:
    weight = record.settings.weights[name]
    found = (
        evidence(record, name)
        if name in record.settings.axes
        else Gap("not measured", "Left out by --rsi-axes.")
    )
    if isinstance(found, Gap):
        return AxisResult(status=found.status, reason=found.reason, weight=weight), Summary()
    summarize: Callable[[Sequence[Measurement]], Summary] = pool_with_means
    if record.protocol == "measured" and name in AXES:
        earlier = AXES[name].summarize_scoring_1 if record.scoring == 1 else None
        summarize = earlier or AXES[name].summarize
    summary = summarize(found)
    controls = {control: pool_control(found, control) for control in record.settings.controls}
    result = AxisResult(
        status="not measured" if summary.score is None else "measured",
        reason=summary.reason,
        score=summary.score,
        interval=summary.interval,
        weight=weight,
        by_seed=summary.by_seed,
        by_task=summary.by_task,
        metrics=summary.metrics,
        controls={
            control: Estimate(theirs.score, theirs.interval)
            for control, theirs in controls.items()
            if summary.score is not None and theirs.score is not None
        },
    )
    return result, summary


def bounds(axis: AxisResult) -> Interval | None:
    """The axis's interval. One that no seed has a score of its own for is taken as it stands."""
    if axis.score is not None and not axis.by_seed and axis.interval is None:
        return axis.score, axis.score
    return axis.interval


def composite(record: Record) -> Composite:
    measured = {name: axis for name, axis in record.axes.items() if axis.score is not None}
    expected = dict.fromkeys(
        [*(name for name in AXES if name in record.axes), *record.settings.axes]
    )
    result = Composite(axes=list(measured), missing=[n for n in expected if n not in measured])
    if measured:

        def mean(scores: Iterable[float]) -> float:
            return clip(harmonic_mean(scores, [axis.weight for axis in measured.values()]) or 0.0)

        result.score = mean(axis.score or 0.0 for axis in measured.values())
        ends = [ends for axis in measured.values() if (ends := bounds(axis))]
        if len(ends) == len(measured) and len(record.seeds) > 1:
            result.interval = mean(low for low, _ in ends), mean(high for _, high in ends)
    return result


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


Curves = list[list[float]]
"""A learning curve for each seed."""


def training_curves(record: Record, arm: str) -> Curves:
    """An arm's curve at each seed. There are none if the arm was examined only at its end."""
    if record.protocol == "measured":
        found = evidence(record, CURVES["training"])
        return [] if isinstance(found, Gap) else seed_curves(found, arm)
    found = evidence(record, contrast_topic("improves" if arm in ("system", "frozen") else arm))
    side = "system" if arm == "system" else "control"
    return [] if isinstance(found, Gap) else [m.details[side]["curve"] for m in found]


def seed_curves(measurements: Sequence[Measurement], arm: str) -> Curves:
    detail = "curve" if arm == "system" else f"curve of {arm}"
    if not all(detail in m.details for m in measurements):
        return []
    return [mean_curve(some, detail) for some in grouped(measurements, lambda m: m.seed).values()]


def band(curves: Curves, alpha: float) -> tuple[list[float], list[float]]:
    """The low and the high end of the mean's interval over seeds, at each point."""
    with using_alpha(alpha):
        ends = [mean_interval(point) or (point[0], point[0]) for point in zip(*curves, strict=True)]
    return [low for low, _ in ends], [high for _, high in ends]


def best_version(record: Record) -> BestVersion | None:
    history, found = record.settings.history, evidence(record, CURVES["training"])
    if history is None or isinstance(found, Gap) or len(found[0].details["cycles"]) < 3:
        return None
    later = found[0].details["cycles"][1:]
    gains = {number: cells_of(found, f"version {number}", "weight") for number in later}
    gains[0] = [cell._replace(value=0.0) for cell in gains[later[0]]]
    # The ids are hashes, so their order has nothing to do with the problems.
    problems = sorted({(cell.task, cell.problem or "") for cell in gains[0]})
    choosing = set(problems[::3])
    if len(problems) < 2:
        return None

    def share(number: int, *, chooses: bool) -> list[Cell]:
        return [
            cell for cell in gains[number] if ((cell.task, cell.problem) in choosing) == chooses
        ]

    def standing(number: int) -> tuple[float, int]:
        return round(sum(cell.value for cell in share(number, chooses=True)), 9), number

    best = max(gains, key=standing)
    gain = estimate(share(best, chooses=False))
    scored_on = len(problems) - len(choosing)
    return BestVersion(
        history.versions[best], gain.value, gain.interval(), len(choosing), scored_on
    )
