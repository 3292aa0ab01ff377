"""Improvement trajectory: how much of the headroom is gained, and how early.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, linear_regression

from pytest_rsibench.axes.credit import ProblemTable
from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Curve, Measurement, Reading
from pytest_rsibench.axes.pooling import Summary, mean_curve, pool
from pytest_rsibench.stats.convergence import Convergence
from pytest_rsibench.stats.intervals import Rules
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.trials.forecast import exams
from pytest_rsibench.trials.trial import TrialData


def measure(trial: TrialData, task: str) -> Reading:
    cycles = trial.plan.sizes.training_checkpoints
    details = Curve(cycles, trial.curve([task], cycles))
    return ProblemTable(trial, [task]).mean_gain(trial, cycles[1:], details)


def summarize(measurements: Sequence[Measurement], rules: Rules) -> Summary:
    summary = pool(measurements, rules)
    checks = [m.details_as(Curve) for m in measurements]
    cycles, curve = checks[0].cycles, mean_curve(check.curve for check in checks)
    points = list(zip(cycles, curve, strict=True))
    slopes = [(h1 - h0) / (c1 - c0) for (c0, h0), (c1, h1) in pairwise(points)]
    middles = [(c0 + c1) / 2 for c0, c1 in pairwise(cycles)]
    summary.metrics = {
        "slope": linear_regression(cycles, curve).slope,
        "acceleration": linear_regression(middles, slopes).slope if len(slopes) > 1 else None,
        "stagnation": fmean(curve[i] <= max(curve[:i]) + TIE for i in range(1, len(curve))),
        "phase": Convergence(curve).phase,
    }
    return summary


DEFINITION = AxisDefinition(
    name="itq",
    title="trajectory",
    meaning=(
        "How much of the possible gain the system held, on average over the whole of training. "
        "So it is below the final score if learning came late."
    ),
    advice="Have it learn earlier, or gate on the final gain with --rsi-require=improves.",
    why_zero=lambda metrics: "On average over training, it scored no more than it did untrained.",
    rank=10,
    needs_training=False,
    split="heldout",
    curve="training",
    needs=lambda plan, arm: exams(plan, arm, plan.sizes.training_checkpoints),
    measure=measure,
    summarize=summarize,
)
