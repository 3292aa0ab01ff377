"""Names the best version of a history, without the luck of having been chosen.

The best of twenty equal versions looks well ahead on the problems that chose it. So it is chosen on
a third of the problems, and its gain is measured on the rest.
"""

from pytest_rsibench.axes import CURVES
from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.record.evidence import Gap, evidence
from pytest_rsibench.record.schema import BestVersion, Record
from pytest_rsibench.stats.crossed import Cell, estimate


def best_version(record: Record) -> BestVersion | None:
    history, found = record.settings.history, evidence(record, CURVES["training"])
    if history is None or isinstance(found, Gap) or len(found[0].details["cycles"]) < 3:
        return None
    later = found[0].details["cycles"][1:]
    gains = {number: cells_of(found, f"version {number}", "weight") for number in later}
    gains[0] = [cell._replace(value=0.0) for cell in gains[later[0]]]
    # The ids are hashes, so their order has nothing to do with the problems.
    problems = sorted({(cell.task, cell.problem or "") for cell in gains[0]})
    choosing = set(problems[::3])
    if len(problems) < 2:
        return None

    def share(number: int, *, chooses: bool) -> list[Cell]:
        return [
            cell for cell in gains[number] if ((cell.task, cell.problem) in choosing) == chooses
        ]

    def standing(number: int) -> tuple[float, int]:
        return round(sum(cell.value for cell in share(number, chooses=True)), 9), number

    best = max(gains, key=standing)
    gain = estimate(share(best, chooses=False))
    scored_on = len(problems) - len(choosing)
    return BestVersion(
        history.versions[best], gain.value, gain.interval(), len(choosing), scored_on
    )
