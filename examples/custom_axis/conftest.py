"""Declares a seventh axis, and writes every check's figure to a CSV file."""

import csv

from pytest_rsibench import Axis

ROWS = []


def pytest_rsi_axes():
    return [Axis("thrift", "unspent", weight=0.5)]


def pytest_rsi_measurement(measurement):
    if measurement.axis == "thrift":
        ROWS.append([measurement.seed, measurement.value, measurement.out_of])


def pytest_rsi_report(config, record):
    with (config.invocation_params.dir / "thrift.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["seed", "unspent", "cap"], *sorted(ROWS)])
