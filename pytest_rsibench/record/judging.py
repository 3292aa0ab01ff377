"""Works out every score, claim and gate of a record from its measurements, in the main process."""

from msgspec.structs import replace

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.record import claims, contrasts, gates, scores
from pytest_rsibench.record.conditions import PUT_BACK, WITHOUT_CRASHES, Condition
from pytest_rsibench.record.evidence import fails_closed
from pytest_rsibench.record.schema import Claim, Composite, Gate, Record
from pytest_rsibench.stats.paired import p_text

_ALL_ZERO = "Both sides scored 0 on every problem, so the run shows nothing of either."


def judge(raw: Record) -> Record:
    """The record with its figures, and with the verdicts and passes that meet every condition."""
    record = _figures(raw)
    if not fails_closed(record):
        return record
    judged_again = {}
    for condition in (PUT_BACK, WITHOUT_CRASHES):
        other = judged_under(record, condition)
        if other is not None:
            judged_again[condition] = other
    for condition, other in judged_again.items():
        # Between two versions, to mend a crash is a gain, and to add one is a loss.
        if record.kind.trains or condition is not WITHOUT_CRASHES:
            for name, claim in record.claims.items():
                _require_same_verdict(claim, name, other, condition)
    # The gates on claims go by the verdicts that are left.
    record.gates = gates.gates(record)
    for condition, other in judged_again.items():
        for gate, again in zip(record.gates, other.gates, strict=True):
            if gate.name not in CLAIMS or gate.name not in record.settings.required:
                _require_pass(gate, again, condition)
    gain = record.contrasts.get("improves")
    if gain and gain.system_score == 0 and gain.control_score == 0:
        record.gates = [gates.refused(one.name, one.threshold, _ALL_ZERO) for one in record.gates]
    return record


def judged_under(record: Record, condition: Condition) -> Record | None:
    """The record with its answers counted another way, or None if that changes nothing."""
    measurements = condition.applied(record.measurements)
    if measurements is None:
        return None
    return _figures(replace(record, measurements=measurements))


def _require_same_verdict(claim: Claim, name: str, other: Record, condition: Condition) -> None:
    is_verdict = claim.verdict in ("supported", "contradicted")
    if not is_verdict or other.claims[name].verdict == claim.verdict:
        return
    contrast = other.contrasts.get(name)
    figures = "there are none"
    if contrast:
        figures = f"{contrast.difference:+z.3f}, {p_text(contrast.p)}"
    claim.verdict = "inconclusive"
    claim.reason += f" But that does not hold {condition.name} ({figures})."


def _require_pass(gate: Gate, again: Gate, condition: Condition) -> None:
    if gate.passed and not again.passed:
        gate.passed, gate.straddles = False, again.straddles
        gate.message += f" But that does not hold {condition.name}. {again.message}"


def _figures(raw: Record) -> Record:
    record = replace(raw, measurements=_settled(raw))
    results = {name: scores.score_axis(record, name) for name in record.settings.weights}
    record.axes = {name: result for name, (result, _) in results.items()}
    record.composite = scores.composite(record) if record.kind.trains else Composite()
    record.best_version = scores.best_version(record)
    record.contrasts = contrasts.contrasts(record)
    for name, (_, summary) in results.items():
        for control, test in summary.contrasts.items():
            described = contrasts.describe(record, test, control, len(summary.contrasts))
            record.contrasts[f"{name}:{control}"] = described
    record.claims = claims.claims(record)
    record.arms = scores.arms(record)
    record.gates = gates.gates(record)
    return record


def _settled(record: Record) -> list[Measurement]:
    """The measurements as each axis revises them once all seeds are known, in a fixed order."""
    measurements = record.measurements
    for name in AXES:
        axis = record.built_in_axis(name)
        own = [m for m in measurements if m.axis == name]
        if axis and axis.settle and own and not any(m.reason for m in own):
            others = [m for m in measurements if m.axis != name]
            measurements = [*others, *axis.settle(own, record.failures, record.rules)]
    # The order of arrival depends on how the work was shared out.
    return sorted(measurements, key=lambda m: (m.axis, m.seed or 0, m.task or "", m.check))
