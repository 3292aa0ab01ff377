"""One file per axis. Each has `run(system, cycles)`, which returns (score, metrics)."""

from pytest_rsibench.reported.formulas import agg, itq, mas, odr, smd, ssm

FORMULAS = {
    "smd": smd.run,
    "itq": itq.run,
    "odr": odr.run,
    "mas": mas.run,
    "ssm": ssm.run,
    "agg": agg.run,
}
"""In the order in which RSI-Bench passes one system through them."""
