"""Plain sentences on what a report's terms mean, and on what to do about a gate that failed."""

from contextlib import suppress

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.arms import (
    VERSION,
    every_arm,
    names_a_factory,
    own_control,
    parse_control,
)
from pytest_rsibench.plan.version_controls import MEANING
from pytest_rsibench.record.schema import Gate, Record
from pytest_rsibench.reports import phrases

COMPOSITE = "The harmonic mean of the axes, which stays low if any one of them is low."


def axis(record: Record, name: str) -> str:
    """Empty for a user's own axis, and for one that the system reports itself."""
    if name == "composite":
        return COMPOSITE
    built_in = record.built_in_axis(name)
    return built_in.meaning if built_in else ""


def control(record: Record, name: str) -> str:
    """A sentence on an arm. Empty if there is nothing to say."""
    if name in record.kind.words.arms:
        known_as, meaning = record.kind.arm_name(name), record.kind.words.arms[name]
        return "" if known_as == meaning else f"{known_as} is {meaning}."
    if name.startswith(VERSION) and not record.kind.trains:
        return f"{name} is {MEANING}."
    arms = {arm.name: arm for arm in every_arm([])}
    if names_a_factory(name):
        arms[name] = own_control(name)
    elif name not in arms:
        with suppress(InputError):
            parts = name.removeprefix("deny:").split(",")
            arms[name] = parse_control(name, dict.fromkeys(map(str.strip, parts), 0))
    return f"{name} is {arms[name].meaning}." if name in arms else ""


def control_of_claim(record: Record, name: str) -> str:
    contrast = record.contrasts.get(name)
    return control(record, contrast.control) if contrast else ""


def failed_gate(record: Record, gate: Gate) -> list[str]:
    """What the gate measures, how far short it is, whether seeds would help, and what to try."""
    if gate.value is None:  # Its message gives the cause and the remedy.
        return []
    if gate.name in CLAIMS and gate.name in record.settings.required:
        title = record.kind.words.questions.get(gate.name, CLAIMS[gate.name].title)
        question = f"It asks: {title} {control_of_claim(record, gate.name)}"
        return [question.strip(), "`pytest-rsibench show` lists what changed, and what that fixed."]
    if gate.name not in record.settings.minimums or gate.threshold is None:
        return []
    sentences = [
        axis(record, gate.name),
        f"It is {gate.threshold - gate.value:.3g} short.",
        _more_seeds(record, gate),
        _advice(record, gate.name),
    ]
    return [sentence for sentence in sentences if sentence]


def _more_seeds(record: Record, gate: Gate) -> str:
    if gate.straddles:  # Its message says how many would settle it.
        return ""
    result = record.composite if gate.name == "composite" else record.axes[gate.name]
    units = f"{record.kind.unit}s"
    if result.interval is None:
        return f"It has no interval, so there is no telling whether more {units} would change that."
    return (
        f"More {units} are unlikely to change that: its whole interval, "
        f"{phrases.span(result.interval)}, is below the minimum."
    )


def _advice(record: Record, name: str) -> str:
    if name == "composite":
        return phrases.weakest(record)
    built_in = record.built_in_axis(name)
    return record.kind.words.advice or (built_in.advice if built_in else "")
