"""Every notebook runs in an empty folder, draws something, and is stored without outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))
NEEDS_EXTRA = re.compile(r"No module named '(torch|stable_baselines3|sb3_contrib)'|compose-search\[rl\]")


def is_picture(data):
    return any(kind.startswith("image/") for kind in data) or "svg" in data.get("text/html", "")


def test_the_notebooks_are_there():
    assert [path.name[:2] for path in NOTEBOOKS] == ["01", "02", "03", "04", "05"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel's own backend shows the plots
    try:
        NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    except CellExecutionError as error:
        if NEEDS_EXTRA.search(error.evalue):
            pytest.skip("needs the rl extra")
        raise
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(is_picture(output.get("data", {})) for output in outputs)
    assert [output.text for output in outputs if "Warning" in output.get("text", "")] == []
