"""Each seed's learning curve, and the interval of their mean, for the plots."""

from collections.abc import Sequence

from pytest_rsibench.axes import CURVES
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import grouped, mean_curve
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Record
from pytest_rsibench.stats.intervals import mean_interval
from pytest_rsibench.stats.levels import using_alpha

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
