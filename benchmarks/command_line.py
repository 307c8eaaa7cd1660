"""The command line on one table. Apart from `calls`, because a program's peak memory starts at its parent's."""

import sys
import tempfile
from pathlib import Path

import mixtab as mt
from benchmarks.clock import clock_program
from benchmarks.worker import attempt


def fit_and_predict(table, seed, method):
    """Each command is a process of its own, so its figure includes imports and it has no second time."""
    with tempfile.TemporaryDirectory() as folder:
        rows, schema, out = (Path(folder, name) for name in ("table.parquet", "schema.toml", "out"))
        table.frame.to_parquet(rows)
        schema.write_text(mt.Schema(table.schema).to_toml())
        commands = {
            "fit": [rows, "--schema", schema, "--k", table.k, "--method", method, "--seed", seed, "--out", out],
            "predict": [out / "fit.nc", rows, "--out", out / "predicted.csv"],
        }
        for name, arguments in commands.items():
            yield {f"mixtab {name}": [attempt(clock_program, sys.executable, "-m", "mixtab", name, *arguments)]}
