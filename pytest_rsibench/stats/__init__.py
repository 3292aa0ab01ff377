"""Statistics, as pure functions. NaN and infinity are refused with ValueError.

NumPy and SciPy are imported where they are used, so that a usual run does not wait for them.

The axes, the record and the reports call them in the main process, and users may too.
"""

from pytest_rsibench.stats.convergence import Convergence
from pytest_rsibench.stats.descriptive import (
    arithmetic_mean,
    cliffs_delta,
    cohens_d,
    geometric_mean,
    harmonic_mean,
    hypervolume,
    pareto_front,
)
from pytest_rsibench.stats.intervals import bootstrap_interval

__all__ = [
    "Convergence",
    "arithmetic_mean",
    "bootstrap_interval",
    "cliffs_delta",
    "cohens_d",
    "geometric_mean",
    "harmonic_mean",
    "hypervolume",
    "pareto_front",
]
