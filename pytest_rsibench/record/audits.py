"""Signs that an improvement is not what it seems. They warn; they never change a score."""

from collections.abc import Callable, Iterator

from pytest_rsibench.axes import NAMES
from pytest_rsibench.axes.pooling import grouped
from pytest_rsibench.record.schema import Audit, Record
from pytest_rsibench.stats.paired import TIE


def audits(record: Record) -> list[Audit]:
    return [found for audit in _AUDITS[record.protocol] for found in audit(record)]


def _claims_without_gain(record: Record) -> Iterator[Audit]:
    runs = [m for m in record.measurements if m.axis in NAMES and m.details.get("fitness")]
    for axis, metric, what in (
        ("smd", "max_level", "levels"),
        ("odr", "total_proposed", "operators"),
    ):
        own = [m.details for m in runs if m.axis == axis]
        rose = any(seen["fitness"]["best"] > seen["fitness"]["first"] + TIE for seen in own)
        if any(seen[metric] > 0 for seen in own) and not rose:
            yield Audit(
                "claims-without-gain",
                f"The system claimed {what} while its fitness never rose. "
                f"Its {axis} score rests on those claims alone.",
            )


def _control_as_good(record: Record) -> Iterator[Audit]:
    for control in record.settings.controls:
        level = [
            name
            for name, axis in record.axes.items()
            if control in axis.controls
            and (axis.controls[control].score or 0.0) >= (axis.score or 0.0) - TIE
        ]
        if level:
            yield Audit(
                "control-as-good",
                f"The control {control} scores as well as the system on {', '.join(level)}, "
                "so that is no sign of self-improvement.",
            )


def _identical_seeds(record: Record) -> Iterator[Audit]:
    seeds = grouped(record.measurements, lambda m: m.seed).values()
    results = [[(m.axis, m.task, m.value, m.details) for m in seed] for seed in seeds]
    if len(results) > 1 and all(result == results[0] for result in results):
        yield Audit(
            "identical-seeds",
            f"All {len(results)} seeds gave identical results, so they are worth one, and the "
            "intervals and p values say nothing. Have the factory take `seed` and use it.",
        )


def _system_edited(record: Record) -> Iterator[Audit]:
    if changed := record.provenance.system_changed:
        yield Audit(
            "system-edited",
            f"The system's source changed during the run ({', '.join(changed)}), so some "
            "results may be of the new code.",
        )


_AUDITS: dict[str, tuple[Callable[[Record], Iterator[Audit]], ...]] = {
    "measured": (_identical_seeds, _system_edited),
    "reported": (_claims_without_gain, _control_as_good, _identical_seeds, _system_edited),
}
