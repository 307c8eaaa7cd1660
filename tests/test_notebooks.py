from pathlib import Path

import nbformat
import pytest
from notebook_runner import execute

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_quietly_and_is_stored_with_its_outputs(path, request, monkeypatch):
    monkeypatch.delenv("PYTENSOR_FLAGS")  # as users run them; pm.sample warns of slowness without a compiler
    stored = nbformat.read(path, as_version=4)
    if "MIXTAB_DATA" in path.read_text():
        monkeypatch.setenv("MIXTAB_DATA", str(request.getfixturevalue("data_dir")))
    fresh = execute(path)
    assert not [output.text for output in outputs(fresh) if output.get("name") == "stderr"]
    assert pictures(fresh) == pictures(stored) > 0
