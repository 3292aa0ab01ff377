"""95% Student-t intervals, with the seed as the unit."""

import math
from collections.abc import Sequence

Interval = tuple[float, float]

# SciPy's values, from 1 degree of freedom. Importing it takes longer than pytest's own start.
_T_TABLE = (
    12.706204736174694, 4.302652729749462, 3.1824463052837078, 2.7764451051977934,
    2.5705818356363146, 2.4469118511449786, 2.364624251592784, 2.306004135204166,
    2.262157162798205, 2.228138851986274, 2.200985160091639, 2.1788128296672284,
    2.1603686564627913, 2.144786687917804, 2.131449545559776, 2.1199052992212546,
    2.1098155778333156, 2.1009220402410382, 2.0930240544083087, 2.085963447265864,
    2.0796138447276795, 2.0738730679040254, 2.0686576104190486, 2.0638985616280245,
    2.0595385527532972, 2.0555294386428735, 2.0518305164802846, 2.0484071417952454,
    2.045229642132703, 2.0422724563012378, 2.039513446396408, 2.0369333434601016,
)  # fmt: skip


def mean_interval(values: Sequence[float]) -> Interval | None:
    """For the mean of one value per seed. None for a single seed."""
    return ratio_interval(values, [1.0] * len(values))


def ratio_interval(values: Sequence[float], out_of: Sequence[float]) -> Interval | None:
    """For Σvalues / Σout_of, by the delta method. None for a single seed."""
    if len(values) < 2:
        return None
    total = math.fsum(out_of)
    ratio = math.fsum(values) / total
    residuals = [value - ratio * cap for value, cap in zip(values, out_of, strict=True)]
    margin = t_quantile(len(values) - 1) * standard_error(residuals) * len(values) / total
    return ratio - margin, ratio + margin


def standard_error(values: Sequence[float]) -> float:
    """Of the mean. 0 for a single value."""
    count = len(values)
    mean = math.fsum(values) / count
    squares = math.fsum((value - mean) ** 2 for value in values)
    return math.sqrt(squares / (count - 1) / count) if count > 1 else 0.0


def t_quantile(freedom: int) -> float:
    """The 97.5th percentile of Student's t."""
    if 0 < freedom <= len(_T_TABLE):
        return _T_TABLE[freedom - 1]
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
