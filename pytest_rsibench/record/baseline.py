"""Gates against an earlier run."""

from msgspec.structs import replace

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import scoring_1
from pytest_rsibench.record.pairing import axis_cells, differences, score_cells, seed_shares
from pytest_rsibench.record.schema import Baseline, BaselineAxis, Gate, Record
from pytest_rsibench.stats.crossed import Cell, estimate, ratio_of
from pytest_rsibench.stats.intervals import Rules
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE, p_text


def as_baseline(earlier: Record, name: str, planned: Record, max_drop: float) -> Baseline:
    """What the gates need of `earlier`. Raises InputError if it cannot be a baseline."""
    if planned.settings.debug:
        return Baseline(name, planned.provenance.evaluator_hash, max_drop, {})
    if found := differences(
        replace(earlier, scoring=max(earlier.scoring, planned.scoring)), planned
    ):
        raise InputError(
            f"--rsi-baseline: in {name}, {'; '.join(found)}. "
            "Run with the baseline's settings, or make a new baseline."
        )
    asked = {axis: earlier.axes[axis] for axis in planned.settings.axes if axis in earlier.axes}
    if earlier.stopped or any(axis.status == "incomplete" for axis in asked.values()):
        raise InputError(f"--rsi-baseline: {name} is of a run that did not finish. Use another.")
    if len(planned.seeds) < FEWEST_SEEDS:
        raise InputError(
            f"--rsi-baseline could never fail with --rsi-seeds={len(planned.seeds)}: no drop over "
            f"so few is significant. Use at least {FEWEST_SEEDS} seeds in both runs."
        )
    baseline = Baseline(name, earlier.provenance.evaluator_hash, max_drop, {})
    for axis, result in asked.items():
        built_in = earlier.built_in_axis(axis)
        if result.score is not None and built_in and built_in.since_scoring > earlier.scoring:
            baseline.not_comparable.append(axis)
        elif result.score is not None:
            shares, cells = seed_shares(earlier, axis), axis_cells(earlier, axis)
            baseline.axes[axis] = BaselineAxis(result.score, shares, cells)
    if cells := score_cells(earlier):
        baseline.score = BaselineAxis(ratio_of(cells), {}, cells)
    if not baseline.axes and not baseline.score:
        raise InputError(f"--rsi-baseline: {name} has none of this run's axes. Use another.")
    return baseline


def baseline_gates(record: Record, baseline: Baseline) -> list[Gate]:
    if record.scoring == 1:
        return [scoring_1.baseline_gate(record, baseline, axis) for axis in baseline.axes]
    gates = [_axis_gate(record, baseline, axis) for axis in baseline.axes]
    if baseline.score:
        name = (
            "held-out" if "score" in baseline.axes else "score"
        )  # A user's axis may have the name.
        cells = score_cells(record)
        now = ratio_of(cells) if cells else f"not measured. {record.claims['improves'].reason}"
        gates.append(_gate(name, baseline.score, now, cells, baseline.max_drop, record.rules))
    return gates


def _axis_gate(record: Record, baseline: Baseline, name: str) -> Gate:
    before, axis = baseline.axes[name], record.axes[name]
    if axis.score is None:
        return _gate(
            name, before, f"{axis.status}. {axis.reason}", [], baseline.max_drop, record.rules
        )
    if (cells := axis_cells(record, name)) or not axis.interval:
        return _gate(name, before, axis.score, cells, baseline.max_drop, record.rules)
    # A score that moves in steps is the deepest step shown. The earlier one may still be true.
    passed = before.score <= axis.interval[1] + TIE
    straddles = passed and before.score > axis.score + TIE
    return Gate(
        name=f"baseline:{name}",
        threshold=0.0,
        value=before.score - axis.score,
        passed=passed,
        straddles=straddles,
        message=f"{name} went from {before.score:.3f} to {axis.score:.3f}, and the earlier depth "
        f"is {'not ruled out' if passed else 'ruled out'}.",
    )


def _gate(
    name: str,
    before: BaselineAxis,
    now: float | str,
    cells: list[Cell],
    allowed: float,
    rules: Rules,
) -> Gate:
    """`now` is the score, or else why there is none."""
    gate = Gate(name=f"baseline:{name}", threshold=allowed, value=None, passed=False, message="")
    if isinstance(now, str):
        gate.message = f"{name} was {before.score:.3f}, and is now {now}"
        return gate
    gate.value, gate.least_drop = before.score - now, allowed
    gate.passed = gate.value <= allowed + TIE
    gate.message = f"{name} went from {before.score:.3f} to {now:.3f}"
    if cells and {cell.seed for cell in cells} == {cell.seed for cell in before.cells}:
        # This run's cells come first, since those of an older baseline name no problems.
        rise = estimate(cells, rules, less=before.cells)
        gate.least_drop += rise.margin()
        if not gate.passed:
            excess = rise.contrast(-allowed)
            gate.passed = gate.straddles = excess.direction >= 0
            how = "not significantly" if gate.passed else "significantly"
            gate.message += f", a drop that is {how} more than {allowed:g} ({p_text(excess.p)})"
    elif not gate.passed:
        gate.message += f", a drop of more than {allowed:g}"
    gate.message += (
        f". The least drop that it could have seen is {gate.least_drop:.3f}."
        if gate.passed
        else "."
    )
    return gate
