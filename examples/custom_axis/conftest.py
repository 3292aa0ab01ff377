"""Declares two more axes, and writes the figures of one to a CSV file."""

import csv

from pytest_rsibench import Axis

ROWS = []


def pytest_rsi_axes():
    return [Axis("thrift", "unspent", weight=0.5), Axis("kept", "no harm")]


def pytest_rsi_measurement(measurement):
    if measurement.axis == "thrift":
        ROWS.append([measurement.seed, measurement.value, measurement.out_of])


def pytest_rsi_report(config, record):
    with (config.invocation_params.dir / "thrift.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["seed", "unspent", "cap"], *sorted(ROWS)])
