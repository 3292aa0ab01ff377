"""Improvement trajectory quality: the shape of the fitness curve."""

from itertools import groupby, pairwise

from pytest_rsibench.axes.pooling import clip
from pytest_rsibench.self_reported.formulas.terms import Scored, logistic, magnitude, mean, share
from pytest_rsibench.self_reported.system import ReportingSystem

_STAGNANT = 1e-8


def run(system: ReportingSystem, cycles: int) -> Scored:
    y = system.trajectory(cycles)
    if len(y) < 2:
        return 0.0, {}
    steps = [after - before for before, after in pairwise(y)]
    slope, p = _regression(y)
    acceleration = mean([after - before for before, after in pairwise(steps)])
    runs = [stagnant for stagnant, _ in groupby(abs(step) < _STAGNANT for step in steps)]
    escape = share(sum(runs[:-1]), sum(runs))
    ratio = y[-1] / magnitude(y[0])
    area = sum((a + b) / 2 for a, b in pairwise(y)) / cycles / magnitude(max(y))
    score = (
        0.30 * logistic(10 * slope)
        + 0.20 * logistic(5 * acceleration)
        + 0.20 * escape
        + 0.15 * clip((ratio - 1) / 2)
        + 0.15 * min(area, 1)
    )
    return score, {
        "improvement_slope": slope,
        "slope_pvalue": p,
        "acceleration": acceleration,
        "stagnation_escape_rate": escape,
        "final_initial_ratio": ratio,
        "area_under_curve": area,
    }


def _regression(y: list[float]) -> tuple[float, float]:
    # Imported here, in the job, because the system's process loads this module too.
    from scipy.stats import linregress

    fit = linregress(range(len(y)), y)
    return float(fit.slope), float(fit.pvalue)
