"""The saved form of fits: InferenceData, plus what it takes to rebuild them. docs/file-format.md describes it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Column, Encoding
from mixtab.data.sources import Source
from mixtab.data.table import Table
from mixtab.errors import DataError, SchemaError
from mixtab.limits import available_cores
from mixtab.model.model import Model
from mixtab.posterior import groups
from mixtab.posterior.draws import Draws
from mixtab.posterior.history import History
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.traces import read_points
from mixtab.results.fit import FitResult
from mixtab.schema import Schema
from mixtab.writing import replacing

FORMAT_VERSION = 1


def save(
    path: str | os.PathLike[str], idata: xr.DataTree, fits: Sequence[FitResult], sweep: dict | None = None
) -> None:
    """The first fit is the one that `idata` shows."""
    first, tree = fits[0], idata.copy()
    for fit in fits[1:]:
        posterior = fit.posterior
        parameters = groups.parameter_group(posterior.quantities, len(posterior.draws.points), fit.clusters.tolist())
        tree[f"mixtab/k{fit.k}/posterior"] = parameters
        tree[f"mixtab/k{fit.k}/sample_stats"] = groups.sample_stats_group(posterior)
    tree["mixtab/index"] = xr.Dataset({"arrow": ("byte", _index_to_bytes(first.frame.index))})
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": version("mixtab"),
        "schema": first.schema.to_dict(),
        "encoding": _encoding_to_plain(first.posterior.model.encoding),
        "concentration": first.posterior.model.concentration,
        "fits": [
            {
                "k": fit.k,
                "method": fit.method,
                "seed": fit.seed,
                "names": fit.clusters.tolist(),
                "hues": fit.hues,
                "history": fit.posterior.draws.history.to_plain(),
            }
            for fit in fits
        ],
        "sweep": sweep,
    }
    tree.attrs = {**tree.attrs, "mixtab": json.dumps(description, default=lambda value: value.item())}
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="netcdf4")


@dataclass(frozen=True, eq=False)
class Saved:
    tree: xr.DataTree
    schema: Schema
    frame: pd.DataFrame
    fits: list[tuple[Posterior, list, list | None]]  # each with its clusters' names and hues
    sweep: dict | None


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Saved]:
    """The file's contents. Whatever goes wrong in using them is reported as damage to the file."""
    if not (path := Path(path).expanduser().absolute()).is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    try:
        with xr.open_datatree(path, engine="netcdf4", decode_times=False) as lazy:
            if "mixtab" not in lazy.attrs:
                raise DataError(f"{str(path)!r} was not saved by mixtab. Open other netCDF files with ArviZ or xarray.")
            description = json.loads(lazy.attrs["mixtab"])
            if (found := description["format_version"]) > FORMAT_VERSION:
                raise DataError(
                    f"{str(path)!r} has format version {found}, from a newer mixtab; this one reads up to "
                    f"{FORMAT_VERSION}. Upgrade mixtab."
                )
            tree = lazy.load()
        yield _rebuild(tree, description)
    except (DataError, SchemaError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise DataError(f"{str(path)!r} is not a mixtab file, or is truncated or damaged ({error!r:.200}).") from error


def _rebuild(tree: xr.DataTree, description: dict[str, Any]) -> Saved:
    schema = Schema.from_dict(description["schema"])
    encoding = _encoding_from_plain(description["encoding"], schema)
    table = _read_table(tree, encoding)
    data = Dataset.of(table, encoding.weights_are)
    frame = encoding.write(table)
    for source, values in ((encoding.weights, table.weights), (encoding.labels, table.labels)):
        if source:
            frame[source.name] = source.write(values)
    frame.index = _index_from_bytes(tree["mixtab/index"]["arrow"].to_numpy())
    fits = []
    for position, saved in enumerate(description["fits"]):
        node, model = (
            tree[f"mixtab/k{saved['k']}"] if position else tree,
            Model.resolve(encoding, data.table, saved["k"], description["concentration"]),
        )
        statistics = {str(name): array.to_numpy() for name, array in node["sample_stats"].data_vars.items()}
        history = History.from_format_1(saved["facts"]) if "facts" in saved else History.from_plain(saved["history"])
        draws = Draws(saved["method"], read_points(model, node["posterior"].to_dataset()), statistics, history)
        fits.append(
            (Posterior(model, data, draws, saved["seed"], available_cores()), saved["names"], saved.get("hues"))
        )
    return Saved(tree, schema, frame, fits, description["sweep"])


def _read_table(tree: xr.DataTree, encoding: Encoding) -> Table:
    # A node of a tree takes time in proportion to its size to give each variable, which a Dataset does not.
    observed, n_rows = tree["observed_data"].to_dataset(), tree["observed_data"].sizes["row"]
    constants = (
        {name: a.to_numpy() for name, a in tree["constant_data"].data_vars.items()} if "constant_data" in tree else {}
    )
    values = {column.name: observed[column.key].to_numpy().astype(float) for column in encoding.columns}
    for column in encoding.columns:
        if column.family.n_given:
            values[column.name] = np.column_stack([values[column.name], constants[f"{column.key}_given"]])
    inputs = {}
    for source in encoding.covariates:
        terms = constants["covariates"][:, [name == source.name for name, _ in encoding.terms]]
        inputs[source.name] = terms @ np.arange(1.0, terms.shape[1] + 1)
    weights, labels = constants.get("weights", np.ones(n_rows)), constants.get("labels", np.full(n_rows, np.nan))
    return Table(values, weights, labels, inputs)


def _encoding_to_plain(encoding: Encoding) -> dict[str, Any]:
    def plain(source: Any) -> Any:
        return asdict(source) if isinstance(source, Source) else source

    return {
        "columns": [{"name": c.name, "key": c.key, "sources": list(map(plain, c.sources))} for c in encoding.columns],
        "covariates": list(map(plain, encoding.covariates)),
        "weights": plain(encoding.weights),
        "labels": plain(encoding.labels),
    }


def _encoding_from_plain(plain: dict[str, Any], schema: Schema) -> Encoding:
    def source(item: Any) -> Any:
        return Source(item["name"], tuple(item["levels"]), item["decimal"]) if isinstance(item, dict) else item

    columns = tuple(
        Column(c["name"], c["key"], schema[c["name"]], tuple(map(source, c["sources"]))) for c in plain["columns"]
    )
    return Encoding(columns, tuple(map(source, plain["covariates"])), source(plain["weights"]), source(plain["labels"]))


def _index_to_bytes(index: pd.Index) -> np.ndarray:
    """Arrow holds every kind of index that netCDF does not, except one of mixed types, which is saved as JSON."""
    levels = index.to_frame(index=False, name=[str(i) for i in range(index.nlevels)] if index.nlevels > 1 else "0")
    mixed = [name for name in levels if pd.api.types.infer_dtype(levels[name]) in ("mixed", "mixed-integer")]
    levels = levels.assign(**{name: levels[name].map(lambda label: json.dumps(label, default=str)) for name in mixed})
    table = pa.Table.from_pandas(levels, preserve_index=False)
    notes = json.dumps({"names": list(index.names), "json": mixed}, default=str)
    table, sink = table.replace_schema_metadata({**table.schema.metadata, "mixtab": notes}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _index_from_bytes(data: np.ndarray) -> pd.Index:
    table = pa.ipc.open_stream(data.tobytes()).read_all()
    table.validate(full=True)
    levels, notes = table.to_pandas(), json.loads(table.schema.metadata[b"mixtab"])
    levels = levels.assign(**{name: levels[name].map(json.loads) for name in notes["json"]})
    return levels.set_index(list(levels)).index.set_names(notes["names"])
