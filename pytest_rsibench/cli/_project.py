"""What the commands take from pytest's configuration, so that they find what a run would."""

import io
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.measured import Offered
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.experiment.request import Request, make_request
from pytest_rsibench.plugin import options
from pytest_rsibench.plugin.options import offered_suites
from pytest_rsibench.store.run_folder import HOME

Found = TypeVar("Found")


def request_here(
    given: Mapping[str, Any], in_file: Mapping[str, Any] | None = None, *, hooks: bool = False
) -> tuple[Request, Offered]:
    """A request with the project's `pythonpath`, and with `hooks` the suites of its conftest.py.

    No other setting of the project is used, so a command neither adds to its work nor overwrites
    its files.
    """

    def read(config: pytest.Config) -> tuple[Request, Offered]:
        asked = Options(given, config.invocation_params.dir, in_file or {}, config.rootpath)
        return make_request(asked, config.rootpath), offered_suites(config)

    return _configured(read, hooks=hooks)


def runs_home() -> Path:
    """Where a run that is started here would be kept."""
    return _configured(lambda config: options.read(config).read("dir") or config.rootpath / HOME)


def _configured(read: Callable[[pytest.Config], Found], *, hooks: bool = False) -> Found:
    found: list[Found | InputError] = []

    class Reader:
        @pytest.hookimpl(tryfirst=True)
        def pytest_collection(self, session: pytest.Session) -> bool:
            try:
                found.append(read(session.config))
            except InputError as error:
                found.append(error)
            return True

    arguments = [
        "-s",
        "-p",
        "no:cacheprovider",
        "-o",
        "addopts=",
        "-o",
        "log_file=",
        "-o",
        "rsi_system=none",
        "-o",
        "rsi_results=none",
    ]
    if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        arguments += ["-p", "pytest_rsibench.plugin"]
    output = io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.setattr(sys, "dont_write_bytecode", True)
        pytest.main([*arguments, *([] if hooks else ["--noconftest"])], plugins=[Reader()])
    if not found:
        raise InputError(f"pytest cannot start here. Mend this first:\n{output.getvalue().strip()}")
    if isinstance(found[0], InputError):
        raise found[0]
    return found[0]
