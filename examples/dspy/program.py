"""A DSPy program, its optimizer and its control, on a scripted model."""

import dspy
from scripted_lm import lm

from pytest_rsibench.adapters.dspy import Dspy, FromScratch


def optimizer(metric):
    return dspy.GEPA(metric, reflection_lm=lm, auto="light")


def system():
    return Dspy(dspy.Predict("ticket -> team"), optimizer, lm=lm, reveal=True)


def control():
    return FromScratch(dspy.Predict("ticket -> team"), optimizer, lm=lm, reveal=True)
