"""Checking a record against its own measurements, and against a rerun's."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from pytest_rsibench.axes import AXES
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.schema import SCORING, Record

_DERIVED = (
    "axes",
    "composite",
    "claims",
    "contrasts",
    "arms",
    "best_version",
    "gates",
    "measurements",
    "adjustments",
)
_OBSERVED = (
    "system",
    "curve",
    "untrained",
    "heldout",
    "start",
    "final",
    "knocked_out",
    "knock_outs",
    "fitness",
    "crashes",
    "timeouts",
    "violations",
    "proposals",
)
_WORDING = ("reason", "message", "advice")
"""The fields that hold sentences. Versions may reword them, so they are not compared."""


def mismatches(record: Record) -> list[str]:
    """Where the record differs from what its measurements give."""
    if not 1 <= record.scoring <= SCORING:
        raise InputError(
            f"The record has scoring version {record.scoring}, and this is version {SCORING}. "
            "Verify it with the pytest-rsibench that its provenance names."
        )
    try:
        again = assess(record)
    except (ArithmeticError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        return [f"measurements: they are not whole ({type(error).__name__}: {error})"]
    stated, found = _unordered(record), _unordered(again)
    lines = [line for key in _DERIVED for line in _compare(stated[key], found[key], key)]
    if len(stated["gates"]) != len(record.gates):
        lines.append("gates: two have the same name")
    if again.notice and not record.notice:
        lines.append(f"notice: the record lacks this one. {again.notice}")
    return lines


def rerun_mismatches(record: Record, rerun: Record, seed: int) -> tuple[int, list[str]]:
    """How many of a seed's built-in checks were compared, and where the rerun's differ."""
    stated, found, lines = _figures(record, seed), _figures(rerun, seed), list[str]()
    for key, (check, seen) in stated.items():
        again = found.get(key, ("", None))[1]
        if record.scoring < rerun.scoring and record.kind.has_exams and again is not None:
            # The same answers can earn other credit today, so only the scores behind it must match.
            again = {name: again.get(name) if name in _OBSERVED else x for name, x in seen.items()}
        lines += _compare(seen, again, check)
    return len(stated), lines


def _unordered(record: Record) -> dict[str, Any]:
    """Two lists follow the order of the settings' keys, which a JSON tool is free to change."""
    plain: dict[str, Any] = msgspec.to_builtins(record)
    plain["composite"]["axes"] = sorted(record.composite.axes)
    plain["gates"] = {gate["name"]: gate for gate in plain["gates"]}
    return plain


def _figures(record: Record, seed: int) -> dict[object, tuple[str, Any]]:
    """Each built-in check's id and figures, by its topic and task."""
    # One seed alone supports no claim, so its rerun has no second phase.
    second = {f"{m.axis}:{name}" for m in record.measurements for name in m.second_tests}
    unsettled = {name for name, axis in AXES.items() if axis.value_spans_seeds}
    return {
        (m.axis, m.task): (
            m.check,
            {**m.details, "value": None if m.axis in unsettled else m.value},
        )
        for m in record.measurements
        if m.seed == seed and m.check.startswith("rsibench::") and m.axis not in second
    }


def _compare(stated: Any, found: Any, path: str) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in dict.fromkeys([*stated, *found]):
            if key not in _WORDING:
                yield from _compare(stated.get(key), found.get(key), f"{path}.{key}")
    elif _is_list(stated) and _is_list(found) and len(stated) == len(found):
        for index, pair in enumerate(zip(stated, found, strict=True)):
            yield from _compare(pair[0], pair[1], f"{path}[{index}]")
    elif stated != found and not _close(stated, found):
        yield f"{path}: the record has {show(stated)}, but it comes to {show(found)}"


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _close(one: object, other: object) -> bool:
    if isinstance(one, float | int) and isinstance(other, float | int):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return False
