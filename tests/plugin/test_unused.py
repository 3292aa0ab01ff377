"""Installed but unused, the plugin leaves no trace."""

import pytest

# Loaded ahead of every installed plugin, in the controller and in each worker.
WATCH = """
import sys

sockets = []
sys.addaudithook(lambda event, _: event == "socket.__new__" and sockets.append(event))


def pytest_runtest_logfinish():
    assert not {"numpy", "scipy", "msgspec", "psutil"} & set(sys.modules)
    ours = {name for name in sys.modules if name.startswith("pytest_rsibench.")}
    needed = ("option_table", "plugin", "plugin.declarations", "plugin.sources")
    assert ours == {f"pytest_rsibench.{name}" for name in needed}
    assert not sockets


def pytest_sessionfinish(session):
    assert session.config.pluginmanager.has_plugin("rsibench")
    pytest_runtest_logfinish()
    print("watched to the end")
"""

TESTS = """
def test_plain():
    pass


def test_check(rsi_system):
    raise AssertionError
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_no_heavy_import_warning_file_or_socket(project, run, monkeypatch, tmp_path, workers):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p watch -p rsibench -p xdist -p no:cacheprovider")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    project.makepyfile(watch=WATCH, test_mine=TESTS)
    before = set(project.path.rglob("*"))
    done = run(workers, "-W", "error", subprocess=True)
    assert done.code == 0
    done.result.assert_outcomes(passed=1, skipped=1, warnings=0)
    assert "watched to the end" in done.text
    assert "rsibench:" not in done.text
    assert not done.result.errlines
    new = {path.name for path in set(project.path.rglob("*")) - before}
    pytesters = {"stdout", "stderr", "runpytest-0", "runpytest-current", "popen-gw0", "popen-gw1"}
    assert new <= pytesters
    assert not list(tmp_path.iterdir())
