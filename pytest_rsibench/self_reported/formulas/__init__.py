"""RSI-Bench's formulas, one file per axis, which `self_reported.passes` runs in a job.

Each has `run(system, cycles)`, which returns (score, metrics). The functions that they pass to
`system.modify` and `system.get_state` run in the system's process.
"""

from pytest_rsibench.self_reported.formulas import agg, itq, mas, odr, smd, ssm

FORMULAS = {
    "smd": smd.run,
    "itq": itq.run,
    "odr": odr.run,
    "mas": mas.run,
    "ssm": ssm.run,
    "agg": agg.run,
}
"""Each axis's formula, in the order in which RSI-Bench passes one system through them."""
