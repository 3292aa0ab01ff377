"""Putting a finished record where people and CI will see it."""

import tempfile
from pathlib import Path
from typing import Literal

import pluggy
import pytest

from pytest_rsibench.experiment.request import Request
from pytest_rsibench.plugin.items import PREFIX
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import junit
from pytest_rsibench.reports.formats import render
from pytest_rsibench.reports.phrases import visible
from pytest_rsibench.store.run_folder import RunFolder
from pytest_rsibench.store.store import write_atomically


def write_files(
    session: pytest.Session, record: Record, folder: RunFolder, request: Request
) -> list[str]:
    """Write the record and each report, and return a line that says where each one is."""
    lines = []
    for kind, path in {"record": folder.record, **request.outputs}.items():
        content = render(kind, record)
        try:
            write_atomically(path, content)
            lines.append(f"{kind}: {_nearby(path, session.startpath)}")
        except OSError as error:
            problem = f"Could not write {path}: {error.strerror}. {_rescue(path, content)}"
            _log_cases(session, {f"write[{kind}]": problem})
            lines.append(problem)
    return lines


def log_gates(session: pytest.Session, record: Record) -> None:
    _log_cases(session, junit.cases(record))


def add_junit_properties(config: pytest.Config, record: Record) -> None:
    # The record_testsuite_property fixture is lost under xdist.
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            for name, value in junit.properties(record).items():
                plugin.add_global_property(name, value)


def stop(session: pytest.Session, why: str) -> None:
    """Run no more tests."""
    session.shouldfail = why
    if scheduler := session.config.pluginmanager.get_plugin("dsession"):
        scheduler.shouldstop = why


def _log_cases(session: pytest.Session, failures: dict[str, str | None]) -> None:
    """Report test cases that were never collected, to the terminal and JUnit alike."""
    session.testscollected += len(failures)
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if terminal and failures and session.config.get_terminal_writer().width_of_current_line:
        terminal.currentfspath = None
        terminal.write("\n")
    for name, failure in failures.items():
        _log_case(session.config.hook, name, failure)


def _log_case(hook: pluggy.HookRelay, name: str, failure: str | None) -> None:
    nodeid, location = f"{PREFIX}::{name}", (PREFIX, None, name)
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    phases: tuple[Literal["setup", "call", "teardown"], ...] = ("setup", "call", "teardown")
    for when in phases:
        text = visible(failure) if failure and when == "call" else None
        report = pytest.TestReport(nodeid, location, {}, "failed" if text else "passed", text, when)
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def _rescue(path: Path, content: bytes) -> str:
    try:
        with tempfile.NamedTemporaryFile(suffix=f"-{path.name}", delete=False) as file:
            file.write(content)
    except OSError:
        return "Make room, then use --rsi-resume."
    return f"It is in {file.name} instead."


def _nearby(path: Path, start: Path) -> Path:
    return path.relative_to(start) if path.is_relative_to(start) else path
