from pytest_rsibench import Axis


def pytest_rsi_axes():
    return [Axis("long", "long words")]
