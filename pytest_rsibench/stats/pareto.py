"""Pareto fronts and hypervolume. Every objective is maximised, so negate a cost."""

from collections.abc import Iterable
from operator import ge

from pytest_rsibench.stats.means import finite


def pareto_front(points: Iterable[Iterable[float]]) -> list[int]:
    """The indices of the points that no other dominates. Equal points are all kept."""
    rows = _rows(points)
    front: set[tuple[float, ...]] = set()
    # In this order, whatever dominates a point comes before it.
    for row in sorted(set(rows), reverse=True):
        if not any(all(map(ge, other, row)) for other in front):
            front.add(row)
    return [index for index, row in enumerate(rows) if row in front]


def hypervolume(points: Iterable[Iterable[float]], reference: Iterable[float]) -> float:
    """The exact volume between the points and `reference`; 0 if no point lies beyond it."""
    import numpy as np

    try:
        import moocore
    except ImportError:
        raise ImportError(
            "hypervolume needs moocore. Install pytest-rsibench with its `pareto` extra."
        ) from None
    rows = np.array(_rows([reference, *points]))
    gains = rows[1:] - rows[0]
    gains = gains[(gains > 0).all(axis=1)]
    if gains.size == 0 or gains.shape[1] == 1:
        return float(gains.max(initial=0.0))
    return float(moocore.hypervolume(-gains, ref=np.zeros(gains.shape[1])))


def _rows(points: Iterable[Iterable[float]]) -> list[tuple[float, ...]]:
    rows = [tuple(finite(point)) for point in points]
    lengths = {len(row) for row in rows}
    if len(lengths) > 1:
        raise ValueError(f"Every point needs the same number of objectives, not {sorted(lengths)}.")
    return rows
