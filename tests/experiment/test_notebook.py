"""The notebook example, in a real kernel."""

import html
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook" / "lines.ipynb"


def test_the_notebook_runs_and_shows_the_report(tmp_path, monkeypatch):
    # The user's own kernels and IPython profile must not be used.
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)

    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    report, verdict = (out.data for cell in cells for out in cell.outputs if "data" in out)
    page = html.unescape(report["text/html"])
    assert "<svg" in page
    assert "line-v1" in page
    assert "__main__:Climber on line-v1, 6 seeds" in report["text/plain"]
    assert verdict["text/plain"] == "(True, 'supported')"
    assert "cycle 3: slope" in "".join(out.text for out in cells[-1].outputs)
