"""The axes and claims of the measured protocol.

To add an axis, write a file here that has a `DEFINITION`, and add the file's name to `NAMES`.
"""

from importlib import import_module

from pytest_rsibench.axes.definition import AxisDefinition

NAMES = ("smd", "itq", "odr", "mas", "ssm", "agg")
"""The built-in axes, in the order in which reports show them."""

AXES: dict[str, AxisDefinition] = {
    name: import_module(f"{__name__}.{name}").DEFINITION for name in NAMES
}

CURVES = {axis.curve: axis.name for axis in AXES.values() if axis.curve}
"""For each phase, the axis whose measurements hold its curve."""
