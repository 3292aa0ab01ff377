"""The least gain that a run of some size would show, and the size that a gain takes.

The main process uses it before a run, for `--rsi-plan` and `--rsi-detect`, and after one, for
advice. It predicts the two terms of the variance that `stats.crossed` estimates. A gain is shown
four times in five if it is 0.84 standard errors beyond the margin that those terms give.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from pytest_rsibench.stats.crossed import FEWEST_PROBLEMS, Cell, estimate
from pytest_rsibench.stats.intervals import Rules, t_quantile
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE

MOST_SEEDS = 200
_MOST_ROWS = 1_000_000
_BEYOND_MARGIN = NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Noise:
    """The variances of the difference between two arms on one problem.

    By default a fifth of the answers differ, and the same ones at every seed. That is the worst
    case for such a share, since meeting a problem again then tells nothing new.
    """

    shared: float = 0.2
    """The part that is the same whenever the problem is asked."""
    sampling: float = 0.0
    """The part that is drawn anew at each seed."""
    training: float = 0.0
    """The variance of a seed's true gain, which no number of problems reduces."""
    is_binary: bool = True


@dataclass(frozen=True)
class Design:
    """The size of the exams that decide a claim."""

    seeds: int
    rows: tuple[float, ...]
    """How many problems each held-out task has. A generator has infinitely many."""
    exam: int
    """How many of each task's problems one seed meets, at most."""
    rules: Rules

    @property
    def examined(self) -> list[int]:
        return [int(min(rows, self.exam)) for rows in self.rows]

    @property
    def has_verdict(self) -> bool:
        if self.rules.over_problems:
            return sum(self.examined) >= FEWEST_PROBLEMS
        return self.seeds >= FEWEST_SEEDS

    def with_all_rows(self) -> "Design":
        return replace(self, exam=int(min(max(self.rows), _MOST_ROWS)))


def shows(design: Design, noise: Noise, gain: float) -> bool:
    """Whether a true gain of this size would be significant at least four times in five."""
    if not design.has_verdict:
        return False
    if noise.is_binary:
        # Right-or-wrong answers cannot gain so much unless at least that share of them differs.
        lacking = gain * (1 - gain) - noise.shared - noise.sampling
        noise = replace(noise, shared=noise.shared + max(lacking, 0.0))
    of_seeds, of_problems = _variances(design, noise)
    alpha, problems = design.rules.alpha, _different_problems(design)
    square = t_quantile(max(problems - len(design.rows), 1), alpha) ** 2 * of_problems
    if of_seeds:
        square += t_quantile(design.seeds - 1, alpha) ** 2 * of_seeds
    return gain >= math.sqrt(square) + _BEYOND_MARGIN * math.sqrt(of_seeds + of_problems)


def least_gain(design: Design, noise: Noise) -> float | None:
    """The least gain that it shows, in thousandths. None if not even a gain of 1 would do."""
    found = _least(1, 1000, lambda thousandths: shows(design, noise, thousandths / 1000))
    return found / 1000 if found else None


def with_enough_exam(design: Design, noise: Noise, gain: float) -> Design | None:
    """The smallest exam that shows the gain. None if all the rows would not."""
    most = design.with_all_rows().exam
    exam = _least(1, most, lambda exam: shows(replace(design, exam=exam), noise, gain))
    return replace(design, exam=exam) if exam else None


def with_enough_seeds(design: Design, noise: Noise, gain: float) -> Design | None:
    """The fewest seeds that show the gain, on exams of the same size."""
    seeds = _least(1, MOST_SEEDS, lambda seeds: shows(replace(design, seeds=seeds), noise, gain))
    return replace(design, seeds=seeds) if seeds else None


def with_enough_rows(design: Design, noise: Noise, gain: float) -> Design | None:
    """The smallest tasks, all of one size, that show the gain when every row is examined."""

    def of_size(rows: int) -> Design:
        return replace(design, rows=(rows,) * len(design.rows), exam=rows)

    rows = _least(1, _MOST_ROWS, lambda rows: shows(of_size(rows), noise, gain))
    return of_size(rows) if rows else None


def noise_of(cells: Sequence[Cell], design: Design) -> Noise | None:
    """The noise that a run of this design met. None if its cells cannot tell."""
    if not design.has_verdict or not cells or not all(cell.draws for cell in cells):
        return None
    total = _variance_of_one_answer(cells)
    if total is None:
        return None
    found, is_binary = estimate(cells, design.rules), all(cell.is_binary for cell in cells)
    _, if_all_shared = _variances(design, Noise(shared=1.0))
    shared = found.problem_variance / if_all_shared if if_all_shared else total
    if design.rules.over_problems and design.seeds > 1:
        # A problem's samples were averaged, which left some of their variance in this term.
        shared = (design.seeds * shared - total) / (design.seeds - 1)
    shared = min(max(shared, 0.0), total)
    noise = Noise(shared, total - shared, is_binary=is_binary)
    unexplained = found.seed_variance - _variances(design, noise)[0]
    return replace(noise, training=max(unexplained, 0.0) * design.seeds)


def _variance_of_one_answer(cells: Sequence[Cell]) -> float | None:
    """Within tasks. A cell that adds up several problems counts as one observation of it."""
    by_task: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.out_of > TIE:
            by_task[cell.task].append(cell)
    squares, freedom = 0.0, 0
    for some in by_task.values():
        mean = math.fsum(cell.value for cell in some) / math.fsum(cell.out_of for cell in some)
        squares += math.fsum(cell.draws * (cell.value / cell.out_of - mean) ** 2 for cell in some)
        freedom += len(some) - 1
    return squares / freedom if freedom else None


def _variances(design: Design, noise: Noise) -> tuple[float, float]:
    """The seeds' term and the problems' term. Every task counts the same."""
    tasks = len(design.rows)
    per_examined = math.fsum(1 / size for size in design.examined) / tasks**2
    if design.rules.over_problems:
        return 0.0, (noise.shared + noise.sampling / design.seeds) * per_examined
    per_row = math.fsum(1 / rows for rows in design.rows) / tasks**2
    # Seeds differ in a problem's shared part only as far as they meet different problems.
    one_seed = noise.shared * (per_examined - per_row) + noise.sampling * per_examined
    return (one_seed + noise.training) / design.seeds, noise.shared * per_row


def _different_problems(design: Design) -> float:
    draws = 1 if design.rules.over_problems else design.seeds
    return math.fsum(min(rows, draws * design.exam) for rows in design.rows)


def _least(low: int, high: int, is_enough: Callable[[int], bool]) -> int | None:
    found = low + bisect_left(range(low, high + 1), True, key=is_enough)
    return found if found <= high else None
