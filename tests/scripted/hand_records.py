"""Records made from given scores, with no run."""

from pytest_rsibench import Measurement
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.schema import SCORING, Record, Settings

SIX = ("smd", "itq", "odr", "mas", "ssm", "agg")
FIVE = dict.fromkeys(SIX[:5], 0.8)


def assessed(scores, *, axes=SIX, weights=None, checks=None, **settings):
    """`scores` gives each axis one score for all three seeds, or a list with one for each.

    The protocol is `reported`, under which every axis is the plain ratio of its measurements.
    """
    measurements = [
        Measurement(axis=axis, value=value, seed=seed)
        for axis, score in scores.items()
        for seed, value in enumerate(score if isinstance(score, list) else [score] * 3)
    ]
    weights = dict.fromkeys([*SIX, *axes], 1.0) | (weights or {})
    raw = Record(
        format=1,
        scoring=SCORING,
        protocol="reported",
        system="by:hand",
        suite=None,
        seeds=sorted({m.seed for m in measurements}),
        settings=Settings(axes=list(axes), weights=weights, **settings),
        checks=checks or {},
        measurements=measurements,
    )
    return assess(raw)
