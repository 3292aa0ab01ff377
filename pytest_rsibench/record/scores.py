"""The axes and their composite."""

from collections.abc import Callable, Iterable, Sequence

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import Summary, clip, pool_control, pool_with_means
from pytest_rsibench.record.evidence import Gap, evidence
from pytest_rsibench.record.schema import AxisResult, Composite, Estimate, Record
from pytest_rsibench.stats.intervals import Interval
from pytest_rsibench.stats.means import harmonic_mean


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
