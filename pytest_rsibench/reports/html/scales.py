"""Scales for the HTML report's one-row plots of a score or a difference with its interval.

They place marks by percentage, so a row fits any width and its text keeps its size.
"""

from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

from pytest_rsibench.record.schema import Record


@dataclass(frozen=True)
class Scale:
    ticks: tuple[float, ...]

    def at(self, value: float) -> str:
        low, high = self.ticks[0], self.ticks[-1]
        return f"{(value / 2 - low / 2) / (high / 2 - low / 2):z.2%}"  # Halves cannot overflow.


SCORE = Scale((0, 0.25, 0.5, 0.75, 1))


def differences(record: Record) -> Scale:
    """A scale that covers zero and every contrast's interval."""
    ends = [0.0]
    for contrast in record.contrasts.values():
        ends += [contrast.difference, *(contrast.interval or ())]
    size = max(map(abs, ends))
    if size < 1e-9:
        return Scale((-0.1, 0, 0.1))
    if size > 1e6:
        return Scale((-size, 0, size))
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(ends), max(ends))
    return Scale(tuple(round(float(tick), 12) for tick in ticks))
