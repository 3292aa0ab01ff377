"""The bias-corrected and accelerated (BCa) bootstrap, for users. No built-in score uses it."""

import math
import warnings
from collections.abc import Iterable

from pytest_rsibench.stats.descriptive import finite
from pytest_rsibench.stats.intervals import Interval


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
