"""The verdict that each claim's contrast allows."""

from collections.abc import Sequence

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.axes.credit import SYSTEM_CRASH
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence, fails_closed
from pytest_rsibench.record.schema import Claim, Record
from pytest_rsibench.stats.crossed import collapse_rate, estimate
from pytest_rsibench.stats.paired import p_text


def claims(record: Record) -> dict[str, Claim]:
    found: dict[str, Claim] = {}
    for name in record.settings.claims:
        found[name] = claim = _claim(record, name)
        if record.scoring > 1 and claim.verdict in ("inconclusive", "contradicted"):
            claim.stopped_by = claim.stopped_by or record.contrasts[name].control
        if claim.verdict == "supported" and found["improves"].verdict != "supported":
            claim.verdict = "inconclusive"
            claim.reason += " It can be supported only if `improves` is."
        learns = found.get("learns")
        rests_on_learning = record.scoring > 2 and name in ("compounds", "recursive")
        has_not_learned = learns is not None and learns.verdict != "supported"
        if claim.verdict == "supported" and rests_on_learning and has_not_learned:
            claim.verdict = "inconclusive"
            claim.reason += " It can be supported only if `learns` is."
        if record.scoring > 1 and claim.verdict != "not measured" and not record.kind.over_problems:
            claim.collapse_rate = collapse_rate(len(record.seeds))
    return found


def _claim(record: Record, name: str) -> Claim:
    measurements = evidence(record, contrast_topic(name))
    if isinstance(measurements, Gap):
        return Claim("not measured", measurements.reason)
    contrast = record.contrasts[name]
    figures = f"{contrast.difference:+z.3f} against {contrast.control}, {p_text(contrast.p)}."
    figures = record.kind.words.figures_prefix + figures
    is_behind_by_crashes = contrast.difference < 0 and _rests_on_crashes(measurements, record)
    advice = None if is_behind_by_crashes else contrast.advice
    if caveat := CLAIMS[name].caveat(measurements, contrast.direction):
        advice = advice if contrast.matched is not False and contrast.difference > 0 else None
    if caveat or contrast.direction == 0:
        return Claim("inconclusive", " ".join(filter(None, [figures, caveat, advice])))
    if contrast.direction < 0:
        if is_behind_by_crashes:
            why = "It is behind only because of the problems on which it crashed."
            return Claim("inconclusive", f"{figures} {why}")
        return Claim("contradicted", figures)
    for test in CLAIMS[name].further if record.scoring > 1 else ():
        further = record.contrasts[f"{name}:{test.name}"]
        if further.direction <= 0:
            shown = (
                f"But its {test.name} test gives {further.difference:+z.3f}, {p_text(further.p)}."
            )
            return Claim(
                "inconclusive", f"{figures} {shown} {test.failure}", stopped_by=test.control
            )
    return Claim("supported", figures)


def _rests_on_crashes(measurements: Sequence[Measurement], record: Record) -> bool:
    """Up to scoring 3, crashes alone contradicted nothing. `record.judging` now sees to that."""
    if fails_closed(record) or not any(m.counts.get(SYSTEM_CRASH) for m in measurements):
        return False
    cells = cells_of(measurements, "answered value", "answered out_of")
    return (
        not any(cell.out_of for cell in cells)
        or estimate(cells, record.rules).contrast().direction >= 0
    )
