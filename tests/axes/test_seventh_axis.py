"""A built-in axis takes one new file and one changed line."""

import re
import shutil
from pathlib import Path

import pytest

import pytest_rsibench

FINAL = """
from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.trials.forecast import exams

DEFINITION = AxisDefinition(
    name="fin",
    title="final score",
    split="shifted",
    needs=lambda plan, arm: exams(plan, arm, [plan.sizes.last_cycle], "shifted"),
    measure=lambda trial, task: Reading(trial.score([task], trial.plan.sizes.last_cycle)),
    plan_note="The final score needs the shift.",
)
"""


@pytest.mark.slow
def test_a_seventh_axis_is_collected_planned_recorded_and_reported(project, run):
    # The inner pytest starts in the project, so it imports this copy.
    axes = project.path / "pytest_rsibench" / "axes"
    shutil.copytree(Path(pytest_rsibench.__file__).parent, axes.parent)
    (axes / "fin.py").write_text(FINAL)
    listing = axes / "__init__.py"
    listing.write_text(re.sub(r"(?m)^(NAMES = .*)\)$", r'\1, "fin")', listing.read_text()))
    flags = ("rsibench", "--rsi-system=ladder:Climber", "--rsi-seeds=1", "--rsi-cycles=1")

    done = run(*flags, "-v", "--rsi-min=fin=0.3", subprocess=True)
    assert done.code == 0
    assert "rsibench::test_fin[seed000-shift] PASSED" in done.text
    assert done.score("fin") == pytest.approx(0.4)
    assert "fin" in done.record["composite"]["axes"]
    assert "fin final score 0.400" in done.text

    plan = run(*flags, "--rsi-axes=fin", "--rsi-plan", subprocess=True)
    # Two held-out tasks at cycles 0 and 1, and the shifted task at cycle 2, with 3 problems each.
    assert "system 1 2 20 3 15" in plan.text
    assert "The final score needs the shift." in plan.text
