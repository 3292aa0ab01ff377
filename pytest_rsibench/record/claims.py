"""Contrasts between arms, and the verdicts that they allow."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import asdict

from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Claim, Contrast, Record, Verdict
from pytest_rsibench.stats import cohens_d, paired

CLAIMS = ("improves",)
MATCHED = 0.9
"""The least share of the system's real spend that a matched control makes."""

_VERDICTS: dict[int, Verdict] = {1: "supported", 0: "inconclusive", -1: "contradicted"}


def contrasts(record: Record) -> dict[str, Contrast]:
    """Each claim's contrast on its own, and the user's controls as one Holm family."""
    controls = [name for name in record.settings.controls if name != "frozen"]
    found: dict[str, Contrast] = {}
    for names in (*([claim] for claim in record.settings.claims), controls):
        ready = {
            name: some
            for name in names
            if not isinstance(some := evidence(record, contrast_topic(name)), Gap)
        }
        # A control that is missing still counts towards the size of the family.
        differences = {
            name: [m.value or 0.0 for m in ready.get(name, [])] or [0.0] for name in names
        }
        tests = paired.family(differences)
        found |= {name: _contrast(tests[name], some) for name, some in ready.items()}
    return found


def claims(record: Record) -> dict[str, Claim]:
    return {name: _claim(record, name) for name in record.settings.claims}


def _contrast(test: paired.Contrast, measurements: Sequence[Measurement]) -> Contrast:
    control = measurements[0].details["against"]
    ours, theirs = ([m.details[side] for m in measurements] for side in ("system", "control"))
    matched = None
    if control != "frozen" and "spent" in ours[0]:
        spent, control_spent = (sum(seed["spent"] for seed in side) for side in (ours, theirs))
        matched = spent > 0 and control_spent >= MATCHED * spent
    return Contrast(
        **asdict(test),
        control=control,
        matched=matched,
        system_score=fmean(seed["score"] for seed in ours),
        control_score=fmean(seed["score"] for seed in theirs),
        effect_size=cohens_d(*([seed["score"] for seed in side] for side in (ours, theirs))),
    )


def _claim(record: Record, name: str) -> Claim:
    found = evidence(record, contrast_topic(name))
    if isinstance(found, Gap):
        return Claim("not measured", found.reason)
    contrast = record.contrasts[name]
    label = "Self-reported: " if record.protocol == "reported" else ""
    return Claim(_VERDICTS[contrast.direction], label + _figures(contrast))


def _figures(contrast: Contrast) -> str:
    sentence = f"{contrast.difference:+.3f} against {contrast.control}, p = {contrast.p:.2g}."
    if contrast.n < (fewest := paired.fewest_seeds()):
        return f"{sentence} No verdict is possible with fewer than {fewest} seeds."
    return sentence
