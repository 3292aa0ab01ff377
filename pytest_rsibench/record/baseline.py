"""Gates against an earlier run."""

from pytest_rsibench.axes import AXES
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record.pairing import differences, seed_shares
from pytest_rsibench.record.schema import Baseline, BaselineAxis, Gate, Record
from pytest_rsibench.stats.paired import TIE, contrast, fewest_seeds


def as_baseline(earlier: Record, name: str, planned: Record, max_drop: float) -> Baseline:
    """What the gates need of `earlier`. Raises InputError if it cannot be a baseline."""
    if found := differences(earlier, planned):
        raise InputError(
            f"--rsi-baseline: in {name}, {'; '.join(found)}. "
            "Run with the baseline's settings, or make a new baseline."
        )
    asked = {axis: earlier.axes[axis] for axis in planned.settings.axes if axis in earlier.axes}
    if earlier.stopped or any(axis.status == "incomplete" for axis in asked.values()):
        raise InputError(f"--rsi-baseline: {name} is of a run that did not finish. Use another.")
    if len(planned.seeds) < fewest_seeds():
        raise InputError(
            f"--rsi-baseline could never fail with --rsi-seeds={len(planned.seeds)}: no drop over "
            f"so few is significant. Use at least {fewest_seeds()} seeds in both runs."
        )
    axes = {
        axis: BaselineAxis(result.score, seed_shares(earlier, axis))
        for axis, result in asked.items()
        if result.score is not None
    }
    if not axes:
        raise InputError(f"--rsi-baseline: {name} has none of this run's axes. Use another.")
    return Baseline(name, earlier.provenance.evaluator_hash, max_drop, axes)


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
        excess = contrast([before.by_seed[seed] - shares[seed] - allowed for seed in shares])
        gate.passed = gate.straddles = excess.direction <= 0
        how = "not significantly" if gate.passed else "significantly"
        gate.message += f", a drop that is {how} more than {allowed:g} (p={excess.p:.2g})."
    else:
        gate.message += f", a drop of more than {allowed:g}."
    return gate
