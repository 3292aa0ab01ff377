"""The HTML report's table of gains by seed and task, cut into tiles that each fit a phone."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pytest_rsibench.axes import CURVES
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.phrases import ABSENT

Item = TypeVar("Item")

_SEEDS_PER_TILE = 10
_TASKS_PER_TILE = 25


class GridCell(NamedTuple):
    text: str
    style: str


class Tile(NamedTuple):
    seeds: Sequence[int]
    rows: dict[str, list[GridCell]]


def tiles(record: Record) -> list[Tile]:
    found = {
        (m.task, m.seed): m
        for m in record.measurements
        if m.axis == CURVES["training"] and m.task is not None and m.value is not None
    }
    if not found or record.provenance.evaluator_changed:
        return []
    names = sorted({*record.provenance.task_split.get("heldout", []), *(task for task, _ in found)})
    return [
        Tile(seeds, {task: [_cell(found.get((task, seed))) for seed in seeds] for task in tasks})
        for tasks in _batches(names, _TASKS_PER_TILE)
        for seeds in _batches(record.seeds, _SEEDS_PER_TILE)
    ]


def _batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _cell(measurement: Measurement | None) -> GridCell:
    if measurement is None or measurement.value is None:
        return GridCell(ABSENT, "absent")
    points = round(100 * measurement.value)
    if points < 0:
        return GridCell(str(points), "loss")
    if measurement.out_of < 1e-9:
        return GridCell("=", "gain0")
    return GridCell(str(points), f"gain{min((points + 24) // 25, 4)}")
