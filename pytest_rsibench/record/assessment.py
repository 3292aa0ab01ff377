"""From a record's raw figures to every score, claim and gate in it."""

from msgspec.structs import replace

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.credit import CONTROL_CRASH, LEAK, SYSTEM_CRASH
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import compacted, most_counted
from pytest_rsibench.record import claims, contrasts, gates, scores
from pytest_rsibench.record.audits.definitions import audits
from pytest_rsibench.record.schema import Composite, Record
from pytest_rsibench.record.scores import best_version


def assess(raw: Record) -> Record:
    """Work out all that follows from the measurements. What `raw` has of it is ignored."""
    record = _judged(replace(raw, audits=[]))
    if record.why_void:
        record = _judged(replace(raw, audits=[audit for audit in record.audits if audit.voids]))
    return record


def _judged(raw: Record) -> Record:
    record = replace(raw, measurements=_settled(raw))
    record.adjustments = _adjustments(record.measurements)
    record.notice = _notice(record)
    results = {name: scores.score_axis(record, name) for name in record.settings.weights}
    record.axes = {name: result for name, (result, _) in results.items()}
    record.composite = scores.composite(record) if record.kind.trains else Composite()
    record.best_version = best_version(record)
    record.contrasts = contrasts.contrasts(record) | {
        f"{name}:{control}": contrasts.describe(record, test, control, len(summary.contrasts))
        for name, (_, summary) in results.items()
        for control, test in summary.contrasts.items()
    }
    record.claims = claims.claims(record)
    record.arms = scores.arms(record)
    record.audits = audits(record)
    record.gates = gates.gates(record)
    return record


def _notice(record: Record) -> str | None:
    if before := record.provenance.rescored:
        return (
            f"These are a run's stored answers, scored again: {before.changed:,} got another "
            f"score. Training had the old scorer ({before.suite}), and may have gone otherwise "
            "with this one."
        )
    return record.kind.words.notice


def _adjustments(measurements: list[Measurement]) -> dict[str, int]:
    totals = {
        rule: most_counted(measurements, rule) for rule in (LEAK, CONTROL_CRASH, SYSTEM_CRASH)
    }
    return {rule: total for rule, total in totals.items() if total}


def _settled(record: Record) -> list[Measurement]:
    # A history's intervals, and its best version, need every problem by itself.
    measurements = compacted(record.measurements) if record.kind.trains else record.measurements
    for name in AXES:
        axis = record.built_in_axis(name)
        own = [m for m in measurements if m.axis == name]
        if axis and axis.settle and own:
            others = [m for m in measurements if m.axis != name]
            measurements = [*others, *axis.settle(own, record.failures, record.rules)]
    # The order of arrival depends on how the work was shared out.
    return sorted(measurements, key=lambda m: (m.axis, m.seed or 0, m.task or "", m.check))
