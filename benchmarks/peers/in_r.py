"""poLCA and mclust, timed inside R."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.clock import clock_program


def _run(script, frame, *arguments):
    if not shutil.which("Rscript"):
        raise FileNotFoundError(f"R is absent; put an Rscript that can run {script} on PATH")
    with tempfile.TemporaryDirectory() as folder:
        rows, output = Path(folder, "rows.csv"), Path(folder, "fit.json")
        frame.to_csv(rows, index=False)
        whole_program = clock_program("Rscript", Path(__file__).with_name(script), rows, *arguments, output)
        return whole_program | json.loads(output.read_text())


def polca(table, seed, starts):
    yield _run("polca.R", table.codes("categorical") + 1, table.k, starts, seed)


def mclust(table, seed):
    """mclust takes no missing cells, so they get their column's median."""
    yield _run("mclust.R", table.frame.fillna(table.frame.median()), seed)
