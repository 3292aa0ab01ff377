import sys

import pytest


@pytest.fixture(params=["native", "portable"])
def portable(request, monkeypatch):
    """Run the test on both ways of starting processes."""
    monkeypatch.setenv("PYTEST_RSIBENCH_PORTABLE", "1" if request.param == "portable" else "")
    return request.param == "portable" or sys.platform != "linux"
