"""Gates against an earlier run, in the main process.

Before the run, `as_baseline` takes what the gates need from the earlier record, and this run's
record keeps it. `record.gates` then calls `baseline_gates`.

The final score is gated on the drop that was seen. An axis is far noisier, so its gate fails only
on a drop that is significantly more than the one allowed. All fail if the suite has changed.
"""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from pytest_rsibench.axes.pooling import clip
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import scoring_1
from pytest_rsibench.record.pairing import (
    axis_cells,
    differences,
    score_cells,
    seed_shares,
    shared_cells,
)
from pytest_rsibench.record.schema import Baseline, BaselineAxis, Gate, Record
from pytest_rsibench.stats.crossed import Cell, CrossedEstimate, estimate, ratio_of
from pytest_rsibench.stats.intervals import Interval, Rules
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE, p_text

DEFAULT_MAX_DROP = 0.05

_NOISE_ALPHA = 0.07
"""Noise alone gives a drop beyond the margin of this level in 3.5% of runs.

At most 5% of unchanged systems may fail a default baseline, and the rest is left for the axes.
"""


_TOO_FEW_SHARED = (
    "not comparable: this run scored under half of what the baseline did. Mend the cause, and run "
    "it again."
)


def as_baseline(earlier: Record, name: str, planned: Record, max_drop: float | None) -> Baseline:
    """What the gates need of `earlier`. Raises InputError if it cannot be a baseline.

    `max_drop` is None if `--rsi-max-drop` was not given.
    """
    baseline = Baseline(
        path=name,
        evaluator_hash=earlier.provenance.evaluator_hash,
        max_drop=DEFAULT_MAX_DROP if max_drop is None else max_drop,
        is_max_drop_default=max_drop is None,
        axes={},
    )
    if planned.settings.debug:
        return baseline
    _check_usable(earlier, name, planned)
    for axis in planned.settings.axes:
        result, built_in = earlier.axes.get(axis), earlier.built_in_axis(axis)
        if result is None or result.score is None:
            continue
        if built_in and built_in.since_scoring > earlier.scoring:
            baseline.not_comparable.append(axis)
        else:
            shares, cells = seed_shares(earlier, axis), axis_cells(earlier, axis)
            baseline.axes[axis] = BaselineAxis(result.score, shares, cells)
    cells = score_cells(earlier)
    if cells:
        baseline.score = BaselineAxis(ratio_of(cells), {}, cells)
    if not baseline.axes and not baseline.score:
        raise InputError(f"--rsi-baseline: {name} has none of this run's axes. Use another.")
    baseline.heldout_problems = earlier.signs.heldout_problems
    baseline.has_file_hashes = _has_file_hashes(earlier)
    baseline.changed_files = _changed_files(earlier, planned)
    if earlier.system != planned.system:
        baseline.other_system = earlier.system
    return baseline


def _check_usable(earlier: Record, name: str, planned: Record) -> None:
    found = differences(replace(earlier, scoring=max(earlier.scoring, planned.scoring)), planned)
    if found:
        raise InputError(
            f"--rsi-baseline: in {name}, {'; '.join(found)}. "
            "Run with the baseline's settings, or make a new baseline."
        )
    if earlier.why_void:
        raise InputError(f"--rsi-baseline: {name} is of a void run. Use another.")
    asked = [earlier.axes[axis] for axis in planned.settings.axes if axis in earlier.axes]
    if earlier.stopped or any(axis.status == "incomplete" for axis in asked):
        raise InputError(f"--rsi-baseline: {name} is of a run that did not finish. Use another.")
    if len(planned.seeds) < FEWEST_SEEDS and not planned.kind.over_problems:
        raise InputError(
            f"--rsi-baseline cannot tell a drop from noise with --rsi-seeds={len(planned.seeds)}. "
            f"Use at least {FEWEST_SEEDS} seeds in both runs."
        )


# Whether the two runs had the same suite


def _has_file_hashes(record: Record) -> bool:
    # After `rescore`, only the combined hash is that of the scorer which gave the scores.
    return bool(record.provenance.sources) and not record.provenance.rescored


def _changed_files(earlier: Record, planned: Record) -> list[str]:
    """The suite's files that are not the system's too, and have changed or may have."""
    then, now = earlier.provenance, planned.provenance
    # Scoring 1 hashed the plugin's own files too, so its hash differs after any upgrade.
    if earlier.scoring == 1 or then.evaluator_hash == now.evaluator_hash:
        return []
    files = now.sources.get("suite", {})
    changed = set(files)
    if _has_file_hashes(earlier):
        old_files = then.sources.get("suite", {})
        changed = _files_not_in(files, old_files) | _files_not_in(old_files, files)
    of_system = {*then.sources.get("system", {}), *now.sources.get("system", {})}
    return sorted(changed - of_system)


def _files_not_in(files: dict[str, str], others: dict[str, str]) -> set[str]:
    """Files are matched by content, since a path outside the project differs by machine."""
    return {path for path, sha256 in files.items() if sha256 not in others.values()}


def why_suite_differs(record: Record) -> str:
    """The cause and the remedy, if the baseline's gates cannot pass. Otherwise it is empty.

    A changed file is known before the run. Other problems are known once they have been drawn.
    """
    baseline = record.settings.baseline
    if baseline is None or record.scoring < 4:
        return ""
    causes = []
    if _has_other_problems(record, baseline):
        causes.append("The held-out problems are not the baseline's.")
    files = ", ".join(baseline.changed_files)
    if files and baseline.has_file_hashes:
        causes.append(f"The suite has changed since the baseline, in {files}.")
    elif files:
        causes.append(
            f"The suite has changed since the baseline, perhaps in {files}: the baseline has "
            "one hash for all its files."
        )
    if not causes:
        return ""
    return " ".join([*causes, "Undo the change to the suite, or make a new baseline."])


def _has_other_problems(record: Record, baseline: Baseline) -> bool:
    ours, theirs = record.signs.heldout_problems, baseline.heldout_problems
    if theirs:
        return any(ours[seed] != theirs[seed] for seed in ours.keys() & theirs.keys())
    # From scoring 2 on, an older baseline's cells name every problem that it drew more than once.
    if baseline.score is None or not all(cell.draws for cell in baseline.score.cells):
        return False
    known = {(cell.seed, cell.task, cell.problem) for cell in baseline.score.cells}
    named = {(cell.seed, cell.task, cell.problem) for cell in score_cells(record) if cell.problem}
    return not named <= known


# The gates


@dataclass(frozen=True)
class _Change:
    """One figure, in the baseline and in this run."""

    before: float
    now: float
    rise: CrossedEstimate | None = None
    """None if the runs cannot be paired, or have too little in common for a test."""
    rows: float = 0.0
    """How many problems a seed has."""
    is_partial: bool = False
    """Whether the two figures leave out problems that only one of the runs scored."""

    @property
    def drop(self) -> float:
        return self.before - self.now

    def sentence(self, name: str) -> str:
        where = " on the problems that both runs scored" if self.is_partial else ""
        return f"{name} went from {self.before:.3f} to {self.now:.3f}{where}"


def baseline_gates(record: Record, baseline: Baseline) -> list[Gate]:
    if record.scoring == 1:
        return [scoring_1.baseline_gate(record, baseline, axis) for axis in baseline.axes]
    gates = [_axis_gate(record, baseline, axis) for axis in baseline.axes]
    if baseline.score:
        gates.append(_score_gate(record, baseline, baseline.score))
    why = why_suite_differs(record)
    if why:
        return [
            Gate(name=gate.name, threshold=gate.threshold, value=None, passed=False, message=why)
            for gate in gates
        ]
    return gates


def _axis_gate(record: Record, baseline: Baseline, name: str) -> Gate:
    before, axis = baseline.axes[name], record.axes[name]
    if axis.score is None:
        return _unmeasured(name, before, baseline, f"{axis.status}. {axis.reason}")
    cells = axis_cells(record, name)
    if axis.interval and not cells:
        return _depth_gate(name, before, axis.score, axis.interval)
    change = _change(record, before, axis.score, cells)
    if change is None:
        return _unmeasured(name, before, baseline, _TOO_FEW_SHARED)
    return _significant_excess_gate(name, change, baseline.max_drop)


def _score_gate(record: Record, baseline: Baseline, before: BaselineAxis) -> Gate:
    # A user's axis may have the name.
    name = "held-out" if "score" in baseline.axes else "score"
    cells = score_cells(record)
    if not cells:
        why = f"not measured. {record.claims['improves'].reason}"
        return _unmeasured(name, before, baseline, why)
    change = _change(record, before, ratio_of(cells), cells)
    if change is None:
        return _unmeasured(name, before, baseline, _TOO_FEW_SHARED)
    if record.scoring < 4:
        return _significant_excess_gate(name, change, baseline.max_drop)
    return _drop_seen_gate(name, change, baseline)


def _unmeasured(name: str, before: BaselineAxis, baseline: Baseline, why: str) -> Gate:
    return Gate(
        name=f"baseline:{name}",
        threshold=baseline.max_drop,
        value=None,
        passed=False,
        message=f"{name} was {before.score:.3f}, and is now {why}",
    )


def _change(record: Record, before: BaselineAxis, now: float, cells: list[Cell]) -> _Change | None:
    """The change over what both runs scored. None if that is under half of the baseline."""
    if not cells or not before.cells:
        return _Change(before.score, now)
    if record.scoring < 4:  # These left nothing out, and paired all seeds or none.
        if _seeds(cells) != _seeds(before.cells):
            return _Change(before.score, now)
        return _Change(before.score, now, estimate(cells, record.rules, less=before.cells))
    ours, theirs = shared_cells(cells, before.cells), shared_cells(before.cells, cells)
    if not _weight(ours) or 2 * _weight(theirs) < _weight(before.cells) - TIE:
        return None
    rise = _testable_rise(ours, theirs, record.rules)
    rows = sum(cell.draws for cell in ours) / len(_seeds(ours))
    if (ours, theirs) == (cells, before.cells):
        return _Change(before.score, now, rise, rows)
    return _Change(clip(ratio_of(theirs)), clip(ratio_of(ours)), rise, rows, is_partial=True)


def _testable_rise(ours: list[Cell], theirs: list[Cell], rules: Rules) -> CrossedEstimate | None:
    # This run's cells come first, since those of an older baseline name no problems.
    rise = estimate(ours, rules, less=theirs)
    if rise.by_problem is None and len(rise.by_seed) < FEWEST_SEEDS:
        return None
    return rise if rise.interval() else None


def _seeds(cells: list[Cell]) -> set[int]:
    return {cell.seed for cell in cells}


def _weight(cells: list[Cell]) -> float:
    return math.fsum(cell.out_of for cell in cells)


def _drop_seen_gate(name: str, change: _Change, baseline: Baseline) -> Gate:
    """It fails on a drop of more than the one allowed, and by default on a significant one too."""
    allowed, drop, rise = baseline.max_drop, change.drop, change.rise
    least_drop, why = allowed, f"a drop of more than {allowed:g}"
    margin = rise.margin() if rise else 0.0
    straddles = drop - margin <= allowed + TIE < drop + margin
    if rise and baseline.is_max_drop_default:
        # Unchanged systems often drop by the default on a small exam, and nobody chose that limit.
        least_drop = min(margin, max(allowed, rise.margin(_NOISE_ALPHA)))
        if drop > margin + TIE:
            why, straddles = f"a significant drop ({p_text(rise.contrast().p)})", False
    passed = drop <= least_drop + TIE
    message = change.sentence(name)
    if passed:
        message += f". The least drop that it could have seen is {least_drop:.3f}."
    else:
        message += f", {why}."
    if margin > allowed + TIE:
        message += f" {_noise_advice(margin, allowed, change.rows)}"
    return Gate(
        name=f"baseline:{name}",
        threshold=allowed,
        value=drop,
        passed=passed,
        message=message,
        straddles=straddles,
        least_drop=least_drop,
    )


def _noise_advice(margin: float, allowed: float, rows: float) -> str:
    noise = f"The run's noise, ±{margin:.3f}, is larger than the drop allowed."
    if not allowed:
        return f"{noise} No number of rows would steady a gate that allows none."
    needed = math.ceil(rows * (margin / allowed) ** 2)
    return (
        f"{noise} About {needed:,} held-out rows a seed, not {rows:,.0f}, would steady it "
        "(--rsi-problems, in both runs). Noise that comes from training takes more seeds instead."
    )


def _significant_excess_gate(name: str, change: _Change, allowed: float) -> Gate:
    """It fails on a drop that is significantly more than the one allowed.

    Where there can be no test, it fails on any drop of more than that.
    """
    gate = Gate(
        name=f"baseline:{name}",
        threshold=allowed,
        value=change.drop,
        passed=change.drop <= allowed + TIE,
        message=change.sentence(name),
    )
    gate.least_drop = allowed
    if change.rise:
        gate.least_drop += change.rise.margin()
        if not gate.passed:
            excess = change.rise.contrast(-allowed)
            gate.passed = gate.straddles = excess.direction >= 0
            how = "not significantly" if gate.passed else "significantly"
            gate.message += f", a drop that is {how} more than {allowed:g} ({p_text(excess.p)})"
    elif not gate.passed:
        gate.message += f", a drop of more than {allowed:g}"
    gate.message += "."
    if gate.passed:
        gate.message += f" The least drop that it could have seen is {gate.least_drop:.3f}."
    return gate


def _depth_gate(name: str, before: BaselineAxis, now: float, interval: Interval) -> Gate:
    # A score that moves in steps is the deepest step shown. The earlier one may still be true.
    passed = before.score <= interval[1] + TIE
    straddles = passed and before.score > now + TIE
    return Gate(
        name=f"baseline:{name}",
        threshold=0.0,
        value=before.score - now,
        passed=passed,
        straddles=straddles,
        message=f"{name} went from {before.score:.3f} to {now:.3f}, and the earlier depth "
        f"is {'not ruled out' if passed else 'ruled out'}.",
    )
