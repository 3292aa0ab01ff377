"""From a record's raw figures to every score, claim and gate in it."""

from msgspec.structs import replace

from pytest_rsibench.axes.credit import CONTROL_CRASH, LEAK, OUTAGE, SYSTEM_CRASH, UNSCORED
from pytest_rsibench.axes.pooling import compacted, most_counted
from pytest_rsibench.common.garbage import fewer_collections
from pytest_rsibench.record.audits.definitions import audits
from pytest_rsibench.record.conditions import settled_rows
from pytest_rsibench.record.evidence import contrast_topic, fails_closed
from pytest_rsibench.record.judging import judge
from pytest_rsibench.record.schema import Record


@fewer_collections()
def assess(raw: Record) -> Record:
    """Work out all that follows from the measurements. What `raw` has of it is ignored."""
    measurements = settled_rows(raw)
    # A history's intervals, and its best version, need every problem by itself.
    if raw.kind.trains:
        measurements = compacted(measurements)
    raw = replace(raw, measurements=measurements, audits=[], notice=_notice(raw))
    raw.adjustments = _adjustments(raw)
    record = judge(raw)
    record.audits = audits(record)
    if record.why_void:
        # Judged again, nothing is measured. Most audits of the figures then have nothing to say.
        voiding = [audit for audit in record.audits if audit.voids]
        record = judge(replace(raw, audits=voiding))
        record.audits = voiding + [audit for audit in audits(record) if not audit.voids]
    return record


def _notice(record: Record) -> str | None:
    if before := record.provenance.rescored:
        return (
            f"These are a run's stored answers, scored again: {before.changed:,} got another "
            f"score. Training had the old scorer ({before.suite}), and may have gone otherwise "
            "with this one."
        )
    return record.kind.words.notice


def _adjustments(record: Record) -> dict[str, int]:
    """How many problems the verdict's sentence must mention, for each reason."""
    measurements = record.measurements
    if fails_closed(record):
        # The sentence is about the first state and the last, and not about those between.
        measurements = [m for m in measurements if m.axis == contrast_topic("improves")]
    rules = (LEAK, UNSCORED, OUTAGE, CONTROL_CRASH, SYSTEM_CRASH)
    totals = {rule: most_counted(measurements, rule) for rule in rules}
    return {rule: total for rule, total in totals.items() if total}
