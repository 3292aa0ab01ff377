"""From a record's raw figures to every score, claim and gate in it."""

from msgspec.structs import replace

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.credit import CONTROL_CRASH, LEAK, SYSTEM_CRASH
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import compacted, most_counted
from pytest_rsibench.record import audits, claims, contrasts, gates, scores
from pytest_rsibench.record.schema import Composite, Record
from pytest_rsibench.record.scores import best_version
from pytest_rsibench.stats.intervals import using_alpha, using_rules

_SELF_REPORTED = (
    "These scores are self-reported: they come from what the system says about itself. "
    "For measured ones, give it solve(problem), set_state(state) and a suite."
)


def assess(raw: Record) -> Record:
    """Work out all that follows from the measurements. What `raw` has of it is ignored."""
    with using_alpha(raw.alpha), using_rules(raw.rules):
        return _assess(raw)


def _assess(raw: Record) -> Record:
    record = replace(raw, measurements=_settled(raw))
    record.adjustments = _adjustments(record.measurements)
    record.notice = _notice(record)
    results = {name: scores.score_axis(record, name) for name in record.settings.weights}
    record.axes = {name: result for name, (result, _) in results.items()}
    record.composite = Composite() if record.settings.history else scores.composite(record)
    record.best_version = best_version(record)
    record.contrasts = contrasts.contrasts(record) | {
        f"{name}:{control}": contrasts.describe(record, test, control, len(summary.contrasts))
        for name, (_, summary) in results.items()
        for control, test in summary.contrasts.items()
    }
    record.claims = claims.claims(record)
    record.arms = scores.arms(record)
    record.audits = audits.audits(record)
    record.gates = gates.gates(record)
    return record


def _notice(record: Record) -> str | None:
    if before := record.provenance.rescored:
        return (
            f"These are a run's stored answers, scored again: {before.changed:,} got another "
            f"score. Training had the old scorer ({before.suite}), and may have gone otherwise "
            "with this one."
        )
    if history := record.settings.history:
        scope = (
            " It is about these versions, not the method that made them."
            if history.is_single
            else ""
        )
        return f"This assumes that whatever made the versions saw none of these problems.{scope}"
    return _SELF_REPORTED if record.protocol == "reported" else None


def _adjustments(measurements: list[Measurement]) -> dict[str, int]:
    totals = {
        rule: most_counted(measurements, rule) for rule in (LEAK, CONTROL_CRASH, SYSTEM_CRASH)
    }
    return {rule: total for rule, total in totals.items() if total}


def _settled(record: Record) -> list[Measurement]:
    # A history's intervals, and its best version, need every problem by itself.
    measurements = (
        record.measurements if record.settings.history else compacted(record.measurements)
    )
    for name, axis in AXES.items():
        own = [m for m in measurements if m.axis == name]
        if record.protocol == "measured" and axis.settle and own:
            others = [m for m in measurements if m.axis != name]
            measurements = [*others, *axis.settle(own, record.failures)]
    # The order of arrival depends on how the work was shared out.
    return sorted(measurements, key=lambda m: (m.axis, m.seed or 0, m.task or "", m.check))
