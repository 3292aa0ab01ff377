"""The controller's dealings with xdist's workers."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import pytest

from pytest_rsibench.plugin.census import Census
from pytest_rsibench.plugin.collection import usage_errors
from pytest_rsibench.plugin.controller import Controller
from pytest_rsibench.plugin.experiment import Run


class Workers:
    """Workers share trials through the store, so the default scheduler needs no help."""

    def __init__(self, config: pytest.Config, run: Run, controller: Controller) -> None:
        folder = tempfile.TemporaryDirectory(prefix="rsibench-")
        config.add_cleanup(folder.cleanup)
        self._run, self._controller = run, controller
        self._census_file = Path(folder.name, "census.json")

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["rsibench"] = pickle.dumps((self._run, self._census_file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        # xdist sends on only the ids that are left after deselection.
        with usage_errors():
            self._controller.take_census(Census.load(self._census_file))

    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._controller.note_stop("An xdist worker died.")
