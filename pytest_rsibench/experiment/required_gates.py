"""Reads `--rsi-require`, which names claims, `no-worse` gates, and controls after `beats:`.

`make_request` calls it in the main process.
"""

import re

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.option_table import BEATS, NO_WORSE_GATES

_NAMES = (*CLAIMS, "all", *NO_WORSE_GATES)


def required_gates(given: Options) -> tuple[str, ...]:
    """Each gate once, in the order given. A control's name is checked when the plan is made."""
    option = given.spell("require")
    gates = []
    for item in given.read("require") or ():
        gates += _split(str(item))
    for gate in gates:
        if gate == BEATS:
            raise InputError(
                f"{option}={gate} names no control. Write one after it, as in "
                f"{BEATS}placebo or {BEATS}pkg.module:factory."
            )
        if gate not in _NAMES and not gate.startswith(BEATS):
            raise InputError(
                f"{option} does not take {gate!r}. {suggest(gate, _NAMES)} "
                f"To require a lead over a control, write {BEATS}CONTROL."
            )
    return tuple(dict.fromkeys(gates))


def _split(text: str) -> list[str]:
    """The gates in a list that commas or spaces separate.

    A control can hold both, as `deny:a,b` and `pkg:make(a=1, b=2)` do. So `beats:` takes all that
    follows it, up to the next gate outside its brackets.
    """
    gates: list[str] = []
    for separator, word in re.findall(r"([,\s]*)([^,\s]+)", text):
        last = gates[-1] if gates else ""
        is_in_control = last.startswith(BEATS) and last != BEATS
        is_in_brackets = last.count("(") > last.count(")")
        is_gate = word in _NAMES or word.startswith(BEATS)
        if is_in_control and (is_in_brackets or not is_gate):
            gates[-1] += separator + word
        else:
            gates.append(word)
    return gates
