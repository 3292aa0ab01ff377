"""GEPA and its control, on a scripted model."""

from scripted_model import model

from pytest_rsibench.adapters.gepa import Gepa, IndependentSampling

PROMPT = "Name the team that should get this ticket."


def system():
    return Gepa(model, PROMPT, reveal=True)


def control():
    return IndependentSampling(model, PROMPT, reveal=True)
