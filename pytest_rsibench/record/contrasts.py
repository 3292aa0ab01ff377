"""Tests the system against its controls, and says what would settle a test that is still open."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import asdict

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.axes.contrasts import TwoSides, is_matched
from pytest_rsibench.axes.measurement import Cells, Measurement
from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.record import scoring_1
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.power import larger_exam
from pytest_rsibench.record.schema import Contrast, Record
from pytest_rsibench.stats import cohens_d, paired
from pytest_rsibench.stats.crossed import FEWEST_PROBLEMS, CrossedEstimate, estimate, ratio_of
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE
from pytest_rsibench.stats.power import MOST_SEEDS


def advise(found: CrossedEstimate, gap: float, contrasts: int = 1) -> tuple[int | None, str]:
    """The seeds that it needs, if seeds would do, and a sentence that says what to do."""
    if found.by_problem is not None:
        return None, _problems_sentence(found, gap)
    if abs(gap) <= TIE:
        return None, "There is no difference for more seeds to settle."
    needed = found.seeds_needed(gap, contrasts)
    if len(found.by_seed) < FEWEST_SEEDS:
        return needed, f"A verdict needs {FEWEST_SEEDS} seeds."
    if needed is None:
        advice = "More seeds would not settle it: that takes more held-out rows."
    else:
        advice = seeds_sentence(needed)
    if found.has_unexamined:
        advice += (
            " Each seed meets only some of the held-out rows: raising --rsi-problems would help."
        )
    return needed, advice


def _problems_sentence(found: CrossedEstimate, gap: float) -> str:
    problems = len(found.by_problem or ())
    if problems < FEWEST_PROBLEMS:
        return f"A verdict needs {FEWEST_PROBLEMS} problems."
    if abs(gap) <= TIE:
        return "There is no difference for more problems to settle."
    # Twice the problems that would just show it will do so about four times in five.
    needed = math.ceil(2 * problems * max((found.margin() / gap) ** 2, 1))
    return f"About {needed:,} problems would settle it."


def seeds_sentence(needed: int) -> str:
    if needed > MOST_SEEDS:
        return f"It would take over {MOST_SEEDS} seeds to settle it."
    return f"About {needed} seeds would settle it."


def contrasts(record: Record) -> dict[str, Contrast]:
    """Each claim's contrast on its own, and the user's controls as one Holm family."""
    controls = [name for name in record.settings.controls if name != "frozen"]
    found: dict[str, Contrast] = {}
    families = [[claim] for claim in record.settings.claims]
    for names in [*families, controls]:
        evidence_of = {name: evidence(record, contrast_topic(name)) for name in names}
        ready = {name: some for name, some in evidence_of.items() if not isinstance(some, Gap)}
        # A control that is missing still counts towards the size of the family.
        tests = paired.holm({name: _test(record, ready.get(name)) for name in names})
        found |= {
            name: _described(record, tests[name], some, len(names)) for name, some in ready.items()
        }
    return found | _further(record)


def _further(record: Record) -> dict[str, Contrast]:
    """A claim needs every one of its tests to pass, so they need no correction for one another."""
    if record.scoring <= 1:
        return {}
    found = {}
    for claim in record.settings.claims:
        measurements = evidence(record, contrast_topic(claim))
        if isinstance(measurements, Gap):
            continue
        for test in CLAIMS[claim].further:
            lead = estimate(cells_of(measurements, test.name), record.rules)
            contrast = describe(record, lead.contrast(), test.control, family=1)
            found[f"{claim}:{test.name}"] = contrast
            if not contrast.direction:
                contrast.seeds_needed, contrast.advice = advise(lead, lead.value)
    return found


def describe(record: Record, test: paired.PairedTest, control: str, family: int) -> Contrast:
    """A test's result, as the record has it."""
    if record.scoring == 1:
        return scoring_1.describe(test, control, family)
    return Contrast(**asdict(test), control=control)


def _test(record: Record, measurements: Sequence[Measurement] | None) -> paired.PairedTest:
    if measurements is None or record.scoring == 1:
        values = [0.0]
        if measurements:
            values = [m.value or 0.0 for m in measurements]
        return paired.contrast(values, record.alpha)
    return estimate(cells_of(measurements), record.rules).contrast()


def _described(
    record: Record, test: paired.PairedTest, measurements: Sequence[Measurement], family: int
) -> Contrast:
    seeds = [m.details_as(TwoSides) for m in measurements]
    contrast = describe(record, test, seeds[0].against, family)
    if record.scoring > 1 and not test.direction:
        found = estimate(cells_of(measurements), record.rules)
        contrast.seeds_needed, contrast.advice = advise(found, test.difference, family)
        if record.scoring >= 4 and abs(test.difference) > TIE:
            # A row costs two solves, and a seed costs a whole training.
            rows = larger_exam(record, cells_of(measurements), abs(test.difference))
            if rows:
                contrast.seeds_needed, contrast.advice = None, rows
    is_untrained = (
        contrast.control == "frozen" or seeds[0].pooling or all(seed.denies_all for seed in seeds)
    )
    if record.kind.trains and not is_untrained and seeds[0].system.spent is not None:
        contrast.matched = is_matched(measurements)
    ours = [seed.system.score for seed in seeds if seed.system.score is not None]
    theirs = [seed.control.score for seed in seeds if seed.control.score is not None]
    if len(ours) == len(seeds):
        contrast.system_score, contrast.control_score = fmean(ours), fmean(theirs)
        contrast.effect_size = cohens_d(ours, theirs)
    tables = [m.cells for m in measurements if m.cells]
    if any(table.left_out for table in tables) and all("system" in t.columns for t in tables):
        # The two scores are of the same problems as their difference.
        contrast.system_score = ratio_of(cells_of(measurements, "system"))
        contrast.control_score = ratio_of(cells_of(measurements, "control"))
    if any(table.crashed for table in tables):
        contrast.from_crashes = _from_crashes(tables)
    return contrast


def _from_crashes(tables: Sequence[Cells]) -> float:
    part = 0.0
    for table in tables:
        if table.crashed:
            rows = [row for row in table.kept_rows() if table.crashed[row]]
            part += math.fsum(table.columns["value"][row] for row in rows)
    return part / math.fsum(table.total("out_of") for table in tables)
