"""Draws a league's plots: all the systems' curves, their intervals, and score against cost."""

from collections.abc import Mapping

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pytest_rsibench.record.league import League, Standing
from pytest_rsibench.record.scores import band, training_curves
from pytest_rsibench.reports.html import drawing
from pytest_rsibench.reports.html.drawing import Mark, nth_mark
from pytest_rsibench.reports.league.tables import costs

_COST_LABELS = {"usd": "USD", "tokens": "tokens", "units": "units"}


def assign_marks(league: League) -> dict[int, Mark]:
    return {one.number: nth_mark(place) for place, one in enumerate(league.standings)}


def draw(league: League, number: int) -> dict[str, Markup]:
    """`number` tells this league's plots from the others on the page."""
    with drawing.styled():
        drawn = figures(league, {"curves": drawing.WIDE, "narrow-curves": drawing.NARROW})
        return {
            name: drawing.inline_svg(
                figure, f"{name}{number}", f"{name.removeprefix('narrow-')}{number}"
            )
            for name, figure in drawn.items()
        }


def figures(league: League, curve_sizes: Mapping[str, tuple[float, float]]) -> dict[str, Figure]:
    """The league's figures by name, leaving out any for which there is no data."""
    scored, found = [one for one in league.standings if one.score is not None], {}
    if league.kind.has_exams and any(map(_has_curve, scored)):
        found = {name: _curves(league, scored, size) for name, size in curve_sizes.items()}
    if scored:
        figure = Figure()
        axes = figure.subplots()
        _scores(axes, league, scored, list(range(len(scored))))
        axes.set_xticks(range(len(scored)), [str(one.rank) for one in scored])
        axes.set(xlabel="rank", xlim=(-0.6, len(scored) - 0.4))
        found["scores"] = figure
    for unit, label in _COST_LABELS.items():
        # Money says the most, but only if every system declared it.
        spent = [getattr(costs(one), unit) for one in scored]
        if scored and None not in spent:
            figure = Figure()
            axes = figure.subplots()
            _scores(axes, league, scored, spent)
            most = max(spent) or 1
            axes.set(
                xlabel=f"{label} spent in training, per seed", xlim=(-0.05 * most, 1.08 * most)
            )
            axes.locator_params("x", nbins=5)
            return found | {"cost": figure}
    return found


def _has_curve(one: Standing) -> bool:
    record = one.entry.record
    return bool(record and "system" in record.arms and record.arms["system"].curve)


def _curves(league: League, scored: list[Standing], size: tuple[float, float]) -> Figure:
    figure = Figure(size)
    axes, marks = figure.subplots(), assign_marks(league)
    for one in filter(_has_curve, scored):
        assert one.entry.record is not None
        arm, mark = one.entry.record.arms["system"], marks[one.number]
        ends = band(training_curves(one.entry.record, "system"), league.alpha)
        drawing.draw_band(axes, mark, arm.cycles, ends, clipped=True)
        drawing.draw_curve(axes, mark, arm.cycles, arm.curve)
    drawing.label_cycles(axes)
    axes.set(ylabel="held-out score", ylim=(-0.04, 1.04))
    return figure


def _scores(axes: Axes, league: League, scored: list[Standing], places: list[float]) -> None:
    marks = assign_marks(league)
    for one, place in zip(scored, places, strict=True):
        if one.interval:
            axes.plot([place, place], one.interval, color=marks[one.number].colour, linewidth=1)
        axes.plot([place], [one.score or 0.0], **drawing.marker(marks[one.number], 7.5))
    axes.set_ylabel("final held-out score" if league.kind.has_exams else "composite")
