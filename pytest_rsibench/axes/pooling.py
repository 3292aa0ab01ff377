"""Pools the measurements of many checks into one score with an interval.

The axes' `summarize` functions and the record call it in the main process.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.stats.intervals import Interval, ratio_interval
from pytest_rsibench.stats.paired import Contrast

Key = TypeVar("Key")

_NO_HEADROOM = 1e-9


@dataclass
class Summary:
    score: float | None = None
    reason: str | None = None
    """Why there is no score, and how to get one."""
    interval: Interval | None = None
    by_seed: dict[str, float | None] = field(default_factory=dict)
    by_task: dict[str, float | None] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    contrasts: dict[str, Contrast] = field(default_factory=dict)


def pool(measurements: Sequence[Measurement]) -> Summary:
    """The score Σvalue / Σout_of, with its interval.

    Only the result is clipped to 0-1. Clipping each value would turn noise into a gain.
    """
    score = ratio(measurements)
    if score is None:
        return Summary(reason="There is no headroom: nothing was left to gain. Use harder tasks.")
    seeds = grouped(measurements, lambda m: m.seed)
    interval = None
    if all(m.seed is not None for m in measurements):
        values, out_of = zip(*map(_totals, seeds.values()), strict=True)
        interval = ratio_interval(values, out_of)
    return Summary(
        score=clip(score),
        interval=(clip(interval[0]), clip(interval[1])) if interval else None,
        by_seed={str(seed): ratio(some) for seed, some in seeds.items()},
        by_task={t: ratio(some) for t, some in grouped(measurements, lambda m: m.task).items()},
    )


def pool_with_means(measurements: Sequence[Measurement]) -> Summary:
    """As `pool`, with the mean of each numeric detail for a metric."""
    summary = pool(measurements)
    for name in dict.fromkeys(name for m in measurements for name in m.details):
        values = [value for m in measurements if (value := m.details.get(name)) is not None]
        if all(isinstance(value, int | float) for value in values):
            summary.metrics[name] = fmean(values) if values else None
    return summary


def pool_control(measurements: Sequence[Measurement], control: str) -> Summary:
    """The score of a control on the axis that these measurements belong to."""
    if any(control not in m.controls for m in measurements):
        return Summary()
    return pool(
        [
            replace(m, value=m.controls[control][0], out_of=m.controls[control][1])
            for m in measurements
        ]
    )


def ratio(measurements: Iterable[Measurement]) -> float | None:
    value, out_of = _totals(measurements)
    return value / out_of if out_of > _NO_HEADROOM else None


def grouped(
    measurements: Iterable[Measurement], key: Callable[[Measurement], Key | None]
) -> dict[Key, list[Measurement]]:
    groups: dict[Key, list[Measurement]] = {}
    for measurement in measurements:
        if (name := key(measurement)) is not None:
            groups.setdefault(name, []).append(measurement)
    return groups


def mean_of(measurements: Iterable[Measurement], detail: str) -> float:
    return fmean(m.details[detail] for m in measurements)


def total_of(measurements: Iterable[Measurement], detail: str) -> int:
    return sum(m.details[detail] for m in measurements)


def mean_curve(measurements: Iterable[Measurement], detail: str = "curve") -> list[float]:
    return [
        fmean(column) for column in zip(*(m.details[detail] for m in measurements), strict=True)
    ]


def clip(score: float) -> float:
    return min(max(score, 0.0), 1.0)


def _totals(measurements: Iterable[Measurement]) -> tuple[float, float]:
    figures = [(m.value, m.out_of) for m in measurements if m.value is not None]
    return math.fsum(value for value, _ in figures), math.fsum(cap for _, cap in figures)
