"""The controller's dealings with xdist's workers."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.plugin.collection import usage_errors
from pytest_rsibench.plugin.controller import Controller


class Workers:
    """Workers share trials through the store, so the default scheduler needs no help."""

    def __init__(self, config: pytest.Config, run: Run, controller: Controller) -> None:
        folder = tempfile.TemporaryDirectory(prefix="rsibench-")
        config.add_cleanup(folder.cleanup)
        self._run, self._controller = run, controller
        self._selection_file = Path(folder.name, "selection.json")

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["rsibench"] = pickle.dumps((self._run, self._selection_file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        # xdist sends on only the ids that are left after deselection.
        with usage_errors():
            self._controller.take_selection(
                msgspec.json.decode(self._selection_file.read_bytes(), type=Selection)
            )

    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._controller.note_stop("An xdist worker died.")
