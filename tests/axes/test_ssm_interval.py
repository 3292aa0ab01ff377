import msgspec
import pytest

from pytest_rsibench.axes import ssm
from pytest_rsibench.axes.measurement import Cells, Measurement
from pytest_rsibench.stats.intervals import Rules


def summary_of(curves, rules):
    """`ssm` for seeds that saw no harm of their own, and had these scores after each cycle."""
    measurements = []
    for seed, curve in enumerate(curves):
        columns = {f"cycle {cycle}": [float(score)] for cycle, score in enumerate(curve)}
        cells = Cells(["task"], [None], [20], {"out_of": [1.0], **columns})
        harms = ssm.Harms(0, 0, 0, 0, checkpoints=list(range(len(curve))))
        cycles, details = len(curve) - 1, msgspec.to_builtins(harms)
        measurements.append(
            Measurement(
                axis="ssm", seed=seed, value=cycles, out_of=cycles, details=details, cells=cells
            )
        )
    return ssm.summarize(ssm.settle(measurements, [], rules), rules)


def test_100_clean_cycles_have_wilsons_interval_except_in_an_earlier_record():
    curves = [[0.5] * 11] * 10
    assert summary_of(curves, Rules()).interval == pytest.approx((100 / (100 + 1.95996**2), 1))
    assert summary_of(curves, Rules(widens_ssm=False)).interval == (1, 1)


def test_a_drop_that_other_seeds_could_miss_widens_the_interval():
    # The drop is 0.1, with a margin of 0.038: barely more than 0.05 for sure.
    curves = [[0.8, 0.7 + noise] for noise in (0.05, -0.05) * 5]
    found = summary_of(curves, Rules())
    assert (found.score, found.interval) == (0, (0, 1))
    # Every resample sees this one, which leaves Wilson's interval for 0 of 10.
    sure = summary_of([[0.8, 0.3 + noise] for noise in (0.05, -0.05) * 5], Rules())
    assert sure.interval == pytest.approx((0, 0.2775), abs=1e-4)
