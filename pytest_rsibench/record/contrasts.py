"""Contrasts between the system and its controls."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import asdict

from pytest_rsibench.axes.contrasts import is_matched
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Contrast, Record
from pytest_rsibench.stats import cohens_d, paired

_ARMS = ("system", "control")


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
        tests = paired.family(
            {name: [m.value or 0.0 for m in ready.get(name, [])] or [0.0] for name in names}
        )
        found |= {name: _with_arms(tests[name], some, len(names)) for name, some in ready.items()}
    return found


def describe(test: paired.Contrast, control: str, family: int = 1) -> Contrast:
    """A test's result, as the record has it."""
    needed = None
    if test.direction == 0 and abs(test.difference) > paired.TIE:
        # Ties carry no weight in a sign-flip test.
        needed = max(
            test.n + 1, math.ceil(paired.fewest_seeds(family) * test.n / (test.n - test.ties))
        )
        if test.interval:
            margin = test.interval[1] - test.difference
            needed = max(needed, paired.seeds_needed(test.difference, margin, test.n, family) or 0)
    return Contrast(**asdict(test), control=control, seeds_needed=needed)


def _with_arms(test: paired.Contrast, measurements: Sequence[Measurement], family: int) -> Contrast:
    contrast = describe(test, measurements[0].details["against"], family)
    if contrast.control != "frozen" and "spent" in measurements[0].details["system"]:
        contrast.matched = is_matched(measurements)
    ours, theirs = ([m.details[arm].get("score") for m in measurements] for arm in _ARMS)
    if None not in ours:
        contrast.system_score, contrast.control_score = fmean(ours), fmean(theirs)
        contrast.effect_size = cohens_d(ours, theirs)
    return contrast
