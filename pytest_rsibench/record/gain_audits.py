"""The audits of a gain that may come from format, from guessing, or from a weak control."""

from collections.abc import Iterator

from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Audit, Record
from pytest_rsibench.stats.crossed import estimate
from pytest_rsibench.stats.paired import TIE

FORMAT_ONLY = "format-only"
_FEWEST_READABLE = 10


def gain_audits(record: Record) -> Iterator[Audit]:
    if _is_supported(record, "improves"):
        yield from _format_only(record)
        yield from _constant_answer(record)
    if _is_supported(record, "learns") and record.scoring > 2:
        yield from _placebo_harmed(record)
    if record.signs.leniency:
        yield Audit("lenient-scorer", record.signs.leniency)
    yield from _identical_samples(record)


def _is_supported(record: Record, claim: str) -> bool:
    return claim in record.claims and record.claims[claim].verdict == "supported"


def _format_only(record: Record) -> Iterator[Audit]:
    signs = record.signs.answers
    if signs is None or signs.gain <= TIE:
        return
    # A model that samples never gains exactly 0, so no gain is one that chance would explain.
    no_gain = min(2 * signs.readable_error, signs.gain / 2) + TIE
    if signs.lenient_gain <= signs.gain / 2 + TIE:
        yield Audit(
            FORMAT_ONLY,
            f"The gain of {signs.gain:+z.3f} is {signs.lenient_gain:+z.3f} if any reply that holds "
            "the expected answer, and no rival, counts as right. If format is not the skill that "
            "you measure, use `pytest-rsibench rescore` with a scorer such as `answer`.",
        )
    elif signs.readable >= _FEWEST_READABLE and signs.readable_gain <= no_gain:
        yield Audit(
            FORMAT_ONLY,
            f"The gain of {signs.gain:+z.3f} is {signs.readable_gain:+z.3f} on the "
            f"{signs.readable:,} problems where an answer could be read in the untrained reply. "
            "The system may only have learned to give one. Tell it the format from the start.",
        )


def _constant_answer(record: Record) -> Iterator[Audit]:
    signs = record.signs.answers
    if signs and signs.constant and signs.constant[1] >= signs.final_score - TIE:
        answer, score = signs.constant
        yield Audit(
            "constant-answer",
            f"Always answering {answer} would score {score:.3f}, and the trained system scores "
            f"{signs.final_score:.3f}. It may only have learned which answer is commonest.",
        )


def _placebo_harmed(record: Record) -> Iterator[Audit]:
    placebo, frozen = (evidence(record, contrast_topic(name)) for name in ("learns", "improves"))
    if isinstance(placebo, Gap) or isinstance(frozen, Gap):
        return
    harm = estimate(cells_of(frozen, "control"), less=cells_of(placebo, "control")).contrast()
    if harm.direction > 0:
        yield Audit(
            "placebo-harmed",
            f"The placebo ended {harm.difference:.3f} below the untrained system, and that harm is "
            "part of the lead in `learns`. Feedback may only have kept the system from damage.",
        )


def _identical_samples(record: Record) -> Iterator[Audit]:
    for control in record.settings.controls:
        own = [m.details for m in record.measurements if m.axis == contrast_topic(control)]
        if own and all(details.get("samples_differ") is False for details in own):
            yield Audit(
                "identical-samples",
                f"All the answers of {control} to a problem were always the same, so it is no "
                "more than frozen. Have solve() sample, with problem.seed as its seed.",
            )
