"""poLCA's EM on a table of categorical columns, timed inside R."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.clock import clock_program


def fit(table, seed, starts):
    if not shutil.which("Rscript"):
        raise FileNotFoundError("R is absent; put an Rscript that has poLCA on PATH")
    with tempfile.TemporaryDirectory() as folder:
        items, output = Path(folder, "items.csv"), Path(folder, "fit.json")
        (table.codes("categorical") + 1).to_csv(items, index=False)
        whole_program = clock_program("Rscript", Path(__file__).with_suffix(".R"), items, table.k, starts, seed, output)
        yield whole_program | json.loads(output.read_text())
