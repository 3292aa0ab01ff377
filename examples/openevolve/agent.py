"""OpenEvolve and its control, on one program and one model."""

from scripted_coder import reply

from pytest_rsibench.adapters.openevolve import OpenEvolve, OpenEvolveControl

PROGRAM = """import re


def slug(text):
    return text
"""

SETTINGS = {
    "model": reply,  # or an OpenAI-compatible address, with "name", "api_key" and "options"
    "batch": 1,
    "config": {
        "prompt": {"system_message": "Improve slug(), which turns a title into part of a URL."},
        "database": {"num_islands": 2},
    },
}


def system():
    return OpenEvolve(PROGRAM, **SETTINGS)


def control():
    return OpenEvolveControl(PROGRAM, **SETTINGS)
