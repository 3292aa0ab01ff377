"""Significance levels, the rules by which a run's intervals are made, and Student's intervals.

The axes and the record call it in the main process. A run that may stop early spends some of its
level on each look at its results so far. The bias-corrected and accelerated (BCa) bootstrap is for
users.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_rsibench.stats.descriptive import finite

ALPHA = 0.05
_LOOKS = (5, 10, 20, 40)
_PER_LOOK = 0.01


def looks(most: int) -> list[int]:
    """The numbers of seeds after which a run of at most `most` seeds may stop."""
    return [seeds for seeds in _LOOKS if seeds < most]


def alpha_after(seeds: int, most: int | None) -> float:
    """The level for a run that ended after `seeds`. `most` is None if it could not stop early."""
    if most is None:
        return ALPHA
    return _PER_LOOK if seeds < most else round(ALPHA - _PER_LOOK * len(looks(most)), 6)


PROBLEM_LOOKS = (25, 50, 100, 200)
"""The numbers of problems after which one history may stop."""


def alpha_of_history(*, is_at_end: bool) -> float:
    """The level for one history that may stop early."""
    return 0.04 if is_at_end else _PER_LOOK


class Rules(NamedTuple):
    """How a run's intervals and tests are made. Whatever makes one is given these."""

    alpha: float = ALPHA
    """The significance level."""
    over_problems: bool = False
    """Whether seeds only sample the same versions again, so that problems are the units."""
    bounded: bool = True
    """Whether an interval ends at -1 and 1."""
    borrows: bool = True
    """Whether a task with one problem takes the variance of all problems."""
    widens_ssm: bool = True
    """Whether the interval of `ssm` also covers a bootstrap over seeds, and Wilson's interval."""


Interval = tuple[float, float]


def mean_interval(values: Sequence[float], alpha: float) -> Interval | None:
    """The interval of the mean of one value per seed. None for a single seed."""
    return ratio_interval(values, [1.0] * len(values), alpha)


def ratio_interval(
    values: Sequence[float], out_of: Sequence[float], alpha: float
) -> Interval | None:
    """The interval of Σvalues / Σout_of, by the delta method. None for a single seed."""
    if len(values) < 2:
        return None
    total = math.fsum(out_of)
    ratio = math.fsum(values) / total
    residuals = [value - ratio * cap for value, cap in zip(values, out_of, strict=True)]
    margin = t_quantile(len(values) - 1, alpha) * standard_error(residuals) * len(values) / total
    return ratio - margin, ratio + margin


def standard_error(values: Sequence[float]) -> float:
    """The standard error of the mean. 0 for a single value."""
    count = len(values)
    mean = math.fsum(values) / count
    squares = math.fsum((value - mean) ** 2 for value in values)
    return math.sqrt(squares / (count - 1) / count) if count > 1 else 0.0


def t_quantile(freedom: float, alpha: float) -> float:
    """The value that Student's t exceeds in size with the probability `alpha`."""
    from scipy.special import stdtrit  # Slow to import, and only the end of a run needs it.

    return -float(stdtrit(freedom, alpha / 2))


def bootstrap_interval(
    values: Iterable[float], confidence: float = 0.95, resamples: int = 9999, seed: int = 0
) -> Interval | None:
    """The BCa interval of the mean. The same for the same seed, whatever the values' order.

    None for fewer than two values; a point if they are all equal. Below about 20 values it is too
    narrow, which is why reports use Student's t.
    """
    import numpy as np
    from scipy.stats import bootstrap

    ordered = sorted(finite(values))
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
    if len(ordered) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):
        low, high = bootstrap(
            (ordered,),
            np.mean,
            n_resamples=resamples,
            confidence_level=confidence,
            method="BCa",
            batch=max(1, 1_000_000 // len(ordered)),
            random_state=np.random.default_rng(seed),
        ).confidence_interval
    # BCa is undefined where every resample has the same mean.
    return (ordered[0], ordered[-1]) if math.isnan(low + high) else (float(low), float(high))
