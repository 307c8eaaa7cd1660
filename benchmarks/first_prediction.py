"""A new process that imports mixtab, loads a small model and predicts one row."""

import inspect
import sys
import tempfile
from pathlib import Path

import mixtab as mt
from benchmarks.clock import clock_program

PROGRAM = """
import json, sys
import mixtab
mixtab.load(sys.argv[1]).predict({name: [cell] for name, cell in json.loads(sys.argv[2]).items()})
open(sys.argv[3], "w").write(" ".join(sys.modules))
"""


def measure(table, seed):
    fit = mt.Mixture(table.schema, table.k).fit(table.frame, method="advi", seed=seed, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        model, modules = Path(folder, "model.nc"), Path(folder, "modules.txt")
        # An earlier checkout may be unable to leave the rows out.
        fit.save(model, **({"data": False} if "data" in inspect.signature(fit.save).parameters else {}))
        row = table.frame[list(table.schema)].iloc[0].to_json()
        costs = [clock_program(sys.executable, "-c", PROGRAM, model, row, modules) for _ in range(3)]
        yield {"seconds": min(cost["seconds"] for cost in costs), "imports_pymc": "pymc" in modules.read_text().split()}
