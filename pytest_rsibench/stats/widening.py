"""Widens an interval over right-or-wrong problems, so that it allows for what was not seen.

22 of 22 right has no spread, and so Student's t gives it no margin. Yet a true score of 0.9 would
often give 22 of 22. As Wilson's interval does, this takes in each true value whose own spread would
explain the gap. Scores of -1, 0 or 1 with the mean x have a variance of g(x) = |x|(1 - |x|) or
more. So m ± M also takes in each μ with (m - μ)² ≤ M² + z²/n · max(0, g(μ) - g₀). Here g₀ is the
part of that variance which M already holds: g(m) if m and μ have one sign, and otherwise 0.
"""

import math
from statistics import NormalDist

from pytest_rsibench.stats.intervals import Interval


def widened(mean: float, margin: float, problems: float, alpha: float) -> Interval:
    spread = NormalDist().inv_cdf(alpha / 2) ** 2 / problems
    ends = [mean - margin, mean + margin]
    for sign in (1, -1):
        # With μ = sign · x and x from 0 to 1, the condition is a quadratic in x.
        held = abs(mean) * (1 - abs(mean)) if sign * mean > 0 else 0.0
        square, linear = 1 + spread, 2 * sign * mean + spread
        discriminant = linear**2 - 4 * square * (mean**2 - margin**2 + spread * held)
        if discriminant < 0:
            continue
        low = max((linear - math.sqrt(discriminant)) / (2 * square), 0.0)
        high = min((linear + math.sqrt(discriminant)) / (2 * square), 1.0)
        if low <= high:
            ends += [sign * low, sign * high]
    return min(ends), max(ends)
