"""What would settle a contrast or a gate that is not yet settled."""

import math

from pytest_rsibench.stats.crossed import FEWEST_PROBLEMS, Estimate
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE

_MOST_SEEDS = 200


def advise(found: Estimate, gap: float, contrasts: int = 1) -> tuple[int | None, str]:
    """The seeds that it needs, if seeds would do, and a sentence that says what to do."""
    if found.by_problem is not None:
        return None, _problems_sentence(found, gap)
    if abs(gap) <= TIE:
        return None, "There is no difference for more seeds to settle."
    needed = found.seeds_needed(gap, contrasts)
    if len(found.by_seed) < FEWEST_SEEDS:
        return needed, f"A verdict needs {FEWEST_SEEDS} seeds."
    examine = " Each seed meets only some of the held-out rows: raising --rsi-problems would help."
    if needed is None:
        advice = "More seeds would not settle it: that takes more held-out rows."
    else:
        advice = seeds_sentence(needed)
    return needed, advice + examine if found.has_unexamined else advice


def _problems_sentence(found: Estimate, gap: float) -> str:
    problems = len(found.by_problem or ())
    if problems < FEWEST_PROBLEMS:
        return f"A verdict needs {FEWEST_PROBLEMS} problems."
    if abs(gap) <= TIE:
        return "There is no difference for more problems to settle."
    # Twice the problems that would just show it will do so about four times in five.
    needed = math.ceil(2 * problems * max((found.margin() / gap) ** 2, 1))
    return f"About {needed:,} problems would settle it."


def seeds_sentence(needed: int) -> str:
    if needed > _MOST_SEEDS:
        return f"It would take over {_MOST_SEEDS} seeds to settle it."
    return f"About {needed} seeds would settle it."
