"""The example notebooks run."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

# The last are the longest, so they start first.
NOTEBOOKS = sorted(Path(__file__).parents[2].glob("examples/*.ipynb"), reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_saved_with_outputs_and_runs_without_warnings(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    NotebookClient(notebook, timeout=600).execute()  # stops only a cell that hangs
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
