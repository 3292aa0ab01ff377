import gc
import json
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

# In-process runs forget the modules that they import, and NumPy cannot be imported twice.
import scipy.special  # noqa: F401

import pytest_rsibench.experiment.reported
import pytest_rsibench.plugin.startup

# pytest loads this file for the README's first command too, which installs no test tools.
with suppress(ImportError):
    from hypothesis import settings

    # It brings Matplotlib, which each in-process run would otherwise import again.
    import pytest_rsibench.reports.html  # noqa: F401

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
    settings.load_profile("seeded")

SCRIPTED = Path(__file__).parent / "scripted"

# Each inner run would otherwise load every plugin that happens to be installed.
PLUGINS = ("-p", "pytest_rsibench.plugin", "-p", "xdist.plugin")


@dataclass
class Finished:
    """A finished pytest run."""

    result: pytest.RunResult
    record: dict | None

    @property
    def code(self):
        return self.result.ret

    @property
    def text(self):
        """All that it printed, with white space folded."""
        return " ".join(" ".join([*self.result.outlines, *self.result.errlines]).split())

    def score(self, axis):
        return self.record["axes"][axis]["score"]


def pytest_runtest_setup():
    # An inner run of pytest collects garbage up to ten times as it ends. Once PyTorch and the like
    # are imported that takes seconds, unless the objects that exist already are left out.
    gc.collect()
    gc.freeze()


@pytest.fixture
def project(pytester, monkeypatch):
    """A user's project, in which every module of tests/scripted can be imported."""
    for module in SCRIPTED.glob("*.py"):
        shutil.copy(module, pytester.path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(PLUGINS))
    # Otherwise each process that imports NumPy starts threads that keep the other cores busy.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("CI", raising=False)
    return pytester


@pytest.fixture
def run(project):
    """Run pytest in the project, and read the record that it left."""

    def run(*args, subprocess=False):
        records = project.path / ".rsibench" / "runs"
        pattern = "*/re[cs]*.json"  # record.json, or resumed.json beside a fuller one
        before = {path: path.stat().st_mtime_ns for path in records.glob(pattern)}
        result = (project.runpytest_subprocess if subprocess else project.runpytest)(*args)
        new = [p for p in records.glob(pattern) if before.get(p) != p.stat().st_mtime_ns]
        return Finished(result, json.loads(new[0].read_text()) if new else None)

    return run


@pytest.fixture
def dask(tmp_path_factory):
    from scripted.dask_cluster import Dask  # It needs an extra.

    cluster = Dask(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.end()


@pytest.fixture(params=["native", pytest.param("portable", marks=pytest.mark.slow)])
def portable(request, monkeypatch):
    """Run the test on both ways of starting processes."""
    monkeypatch.setenv("PYTEST_RSIBENCH_PORTABLE", "1" if request.param == "portable" else "")
    return request.param == "portable" or sys.platform != "linux"
