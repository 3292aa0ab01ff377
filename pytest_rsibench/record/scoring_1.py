"""The rules that records of scoring 1 were made under, where today's differ.

They are kept so that those records still verify. Their test was the sign-flip test over seeds,
which the `contrast` command also uses, since its tables have no problems to go by.
"""

import math

from msgspec.structs import asdict

from pytest_rsibench.axes import AXES
from pytest_rsibench.record.pairing import seed_shares
from pytest_rsibench.record.schema import Baseline, Contrast, Gate, Record
from pytest_rsibench.stats import paired
from pytest_rsibench.stats.paired import TIE, contrast


def describe(test: paired.PairedTest, control: str, family: int = 1) -> Contrast:
    """A test's result, as the record has it."""
    needed = None
    if test.direction == 0 and abs(test.difference) > paired.TIE:
        # Ties carry no weight in a sign-flip test.
        needed = max(
            test.n + 1, math.ceil(paired.fewest_seeds(family) * test.n / (test.n - test.ties))
        )
        if test.interval:
            margin = test.interval[1] - test.difference
            needed = max(
                needed,
                paired.seeds_needed(test.difference, margin, test.n, test.alpha, family) or 0,
            )
    return Contrast(**asdict(test), control=control, seeds_needed=needed)


def baseline_gate(record: Record, baseline: Baseline, axis: str) -> Gate:
    before, now = baseline.axes[axis], record.axes[axis]
    shares = seed_shares(record, axis)
    allowed = 0.0 if axis in AXES and AXES[axis].stepwise and not shares else baseline.max_drop
    gate = Gate(name=f"baseline:{axis}", threshold=allowed, value=None, passed=False, message="")
    if now.score is None:
        gate.message = f"{axis} was {before.score:.3f}, and is now {now.status}. {now.reason}"
        return gate
    gate.value = before.score - now.score
    gate.passed = gate.value <= allowed + TIE
    gate.message = f"{axis} went from {before.score:.3f} to {now.score:.3f}"
    if gate.passed:
        gate.message += "."
    elif shares and shares.keys() == before.by_seed.keys():
        excess = contrast(
            [before.by_seed[seed] - shares[seed] - allowed for seed in shares], record.alpha
        )
        gate.passed = gate.straddles = excess.direction <= 0
        how = "not significantly" if gate.passed else "significantly"
        gate.message += f", a drop that is {how} more than {allowed:g} (p={excess.p:.2g})."
    else:
        gate.message += f", a drop of more than {allowed:g}."
    return gate
