"""Significance tests of the difference between two arms, paired by seed.

The axes and the record call them in the main process, to decide verdicts and gates.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist

from msgspec import Struct

from pytest_rsibench.stats.intervals import (
    ALPHA,
    Interval,
    mean_interval,
    t_quantile,
)

FEWEST_SEEDS = 3
"""The fewest seeds on which a verdict is given."""
TIE = 1e-12
"""Differences smaller than this are rounding."""

_MOST_EXACT = 36
_RESAMPLES = 100_000
_BATCH = 1000


class PairedTest(Struct, kw_only=True):
    difference: float
    interval: Interval | None
    p: float
    p_adjusted: float
    n: int
    wins: int
    ties: int
    losses: int
    alpha: float = ALPHA
    """The significance level, which is lower in a run that may stop early."""

    @property
    def direction(self) -> int:
        """1 if significantly ahead, -1 if significantly behind, else 0."""
        if self.n < FEWEST_SEEDS or self.p_adjusted >= self.alpha:
            return 0
        return 1 if self.difference > 0 else -1


def contrast(differences: Sequence[float], alpha: float) -> PairedTest:
    """Summarise one difference per seed."""
    differences = [d if abs(d) > TIE else 0.0 for d in differences]
    return summarize(
        differences, mean_interval(differences, alpha), sign_flip_p(differences), alpha
    )


def summarize(
    differences: Sequence[float], interval: Interval | None, p: float, alpha: float
) -> PairedTest:
    differences = [d if abs(d) > TIE else 0.0 for d in differences]
    return PairedTest(
        difference=math.fsum(differences) / len(differences),
        interval=interval,
        p=p,
        p_adjusted=p,
        n=len(differences),
        wins=sum(d > 0 for d in differences),
        ties=differences.count(0.0),
        losses=sum(d < 0 for d in differences),
        alpha=alpha,
    )


def holm(contrasts: dict[str, PairedTest]) -> dict[str, PairedTest]:
    """Adjust the p values of a family of contrasts by Holm's method."""
    floor = 0.0
    for rank, one in enumerate(sorted(contrasts.values(), key=lambda one: one.p)):
        floor = one.p_adjusted = max(floor, min(1.0, one.p * (len(contrasts) - rank)))
    return contrasts


def fewest_seeds(contrasts: int = 1) -> int:
    """The fewest pairs with which any of a Holm family of sign-flip tests can be significant."""
    return math.floor(math.log2(2 * contrasts / ALPHA)) + 1


def sign_flip_p(differences: Sequence[float]) -> float:
    """The two-sided p value of the sign-flip permutation test.

    Exact for up to 36 differences that are not 0; beyond that, from 100,000 seeded flips.
    """
    sizes = sorted(abs(d) for d in differences if d)
    reach = abs(math.fsum(differences)) - 1e-9 * math.fsum(sizes)
    if reach <= 0:
        return 1.0
    return _exact_p(sizes, reach) if len(sizes) <= _MOST_EXACT else _sampled_p(sizes, reach)


def _exact_p(sizes: list[float], reach: float) -> float:
    # Meet in the middle: count all 2^n sums from two lists of only 2^(n/2) each.
    left, right = _signed_sums(sizes[::2]), _signed_sums(sizes[1::2])
    beyond = sum(len(right) - bisect_left(right, reach - one) for one in left)
    return 2 * beyond / (len(left) * len(right))


def _signed_sums(sizes: list[float]) -> list[float]:
    """The sum of `sizes` under every choice of signs, in ascending order."""
    sums = [0.0]
    for size in sizes:
        sums = sorted([one + step for step in (-size, size) for one in sums])
    return sums


def _sampled_p(sizes: list[float], reach: float) -> float:
    # Drawing one of a group's 256 signed sums picks eight random signs at once.
    groups = [_signed_sums(sizes[i : i + 8]) for i in range(0, len(sizes), 8)]
    generator, beyond = random.Random(0), 0
    for _ in range(_RESAMPLES // _BATCH):
        draws = [generator.choices(group, k=_BATCH) for group in groups]
        beyond += sum(abs(math.fsum(flip)) >= reach for flip in zip(*draws, strict=True))
    return (beyond + 1) / (_RESAMPLES + 1)


def seeds_needed(
    gap: float, margin: float, seeds: int, alpha: float, contrasts: int = 1
) -> int | None:
    """About how many seeds would detect a true difference of `gap` with 80% power.

    `margin` is the half-width of the interval that `seeds` gave at the level `alpha`. The result
    is None if there is no gap to show.
    """
    if abs(gap) <= TIE:
        return None
    deviation = margin * math.sqrt(seeds) / t_quantile(seeds - 1, alpha)
    z = NormalDist().inv_cdf
    # The 2 allows for having to estimate the deviation too.
    return max(
        seeds + 1, math.ceil(((z(1 - ALPHA / 2 / contrasts) + z(0.8)) * deviation / gap) ** 2) + 2
    )


def p_text(p: float) -> str:
    """A smaller p would claim more than the assumptions behind it can bear."""
    return "p<1e-06" if p < 1e-6 else f"p={p:.2g}"
