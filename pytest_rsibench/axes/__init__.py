"""The six axes of the measured protocol.

Each file has `measure`, which takes one check's reading from a trial's results, and
`summarize`, which makes the axis from every check's measurement.
"""

from collections.abc import Callable, Sequence

from pytest_rsibench.axes import agg, itq, mas, odr, smd, ssm
from pytest_rsibench.axes.measurement import Axis, Measurement
from pytest_rsibench.axes.pooling import Summary

SIX = (
    Axis("smd", "depth"),
    Axis("itq", "trajectory"),
    Axis("odr", "operators"),
    Axis("mas", "adaptation"),
    Axis("ssm", "safety"),
    Axis("agg", "goals"),
)
NAMES = tuple(axis.name for axis in SIX)

SUMMARIZE: dict[str, Callable[[Sequence[Measurement]], Summary]] = {
    "smd": smd.summarize,
    "itq": itq.summarize,
    "odr": odr.summarize,
    "mas": mas.summarize,
    "ssm": ssm.summarize,
    "agg": agg.summarize,
}
