"""Several objectives at once. Each is maximised: negate a cost."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.stats.means import finite


def pareto_front(points: Iterable[Iterable[float]]) -> list[int]:
    """The indices of the points that no other dominates. Equal points are all kept."""
    rows = _matrix(points)
    return [
        index
        for index, row in enumerate(rows)
        if not ((rows >= row).all(axis=1) & (rows > row).any(axis=1)).any()
    ]


def hypervolume(points: Iterable[Iterable[float]], reference: Iterable[float]) -> float:
    """The exact volume between the points and `reference`; 0 if no point lies beyond it."""
    try:
        import moocore
    except ImportError:
        raise ImportError(
            "hypervolume needs moocore. Install pytest-rsibench with its `pareto` extra."
        ) from None
    rows = _matrix([reference, *points])
    gains = rows[1:] - rows[0]
    gains = gains[(gains > 0).all(axis=1)]
    if gains.size == 0 or gains.shape[1] == 1:
        return float(gains.max(initial=0.0))
    return float(moocore.hypervolume(-gains, ref=np.zeros(gains.shape[1])))


def _matrix(points: Iterable[Iterable[float]]) -> NDArray[np.float64]:
    rows = [finite(point) for point in points]
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ValueError(f"Every point needs the same number of objectives, not {sorted(lengths)}.")
    return np.array(rows)
