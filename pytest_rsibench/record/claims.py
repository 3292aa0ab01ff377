"""The verdict that each claim's contrast allows."""

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Claim, Contrast, Record
from pytest_rsibench.stats import paired


def claims(record: Record) -> dict[str, Claim]:
    found: dict[str, Claim] = {}
    for name in record.settings.claims:
        found[name] = claim = _claim(record, name)
        if claim.verdict == "supported" and found["improves"].verdict != "supported":
            why = "It can be supported only if `improves` is."
            found[name] = Claim("inconclusive", f"{claim.reason} {why}")
    return found


def _claim(record: Record, name: str) -> Claim:
    measurements = evidence(record, contrast_topic(name))
    if isinstance(measurements, Gap):
        return Claim("not measured", measurements.reason)
    contrast = record.contrasts[name]
    figures = f"{contrast.difference:+z.3f} against {contrast.control}, p={contrast.p:.2g}."
    if record.protocol == "reported":
        figures = f"Self-reported: {figures}"
    if caveat := CLAIMS[name].caveat(measurements, contrast.direction):
        return Claim("inconclusive", f"{figures} {caveat}")
    if contrast.direction > 0:
        return Claim("supported", figures)
    if contrast.direction == 0:
        return Claim("inconclusive", f"{figures} {_remedy(contrast)}")
    return Claim("contradicted", figures)


def _remedy(contrast: Contrast) -> str:
    if contrast.seeds_needed is None:
        return "There is no difference for more seeds to settle."
    if contrast.n < (fewest := paired.fewest_seeds()):
        return f"A verdict needs {fewest} seeds; about {contrast.seeds_needed:,} would settle it."
    return f"About {contrast.seeds_needed:,} seeds would settle it."
