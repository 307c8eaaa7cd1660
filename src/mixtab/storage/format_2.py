"""Format version 2, which carries each fit's model as a value."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Encoding
from mixtab.data.frames import locate_columns
from mixtab.limits import available_cores
from mixtab.posterior import groups
from mixtab.posterior.draws import Draws
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.traces import read_points, read_statistics
from mixtab.results.fit import FitResult
from mixtab.storage import container
from mixtab.storage.contents import Contents, SavedFit
from mixtab.storage.frames import frame_from_bytes, frame_to_bytes
from mixtab.storage.own_families import fingerprints, recognise
from mixtab.storage.plain import Decoder, Encoder
from mixtab.writing import PathLike

VERSION = 2


def save(path: PathLike, idata: xr.DataTree, fits: Sequence[FitResult], sweep: dict[str, Any] | None = None) -> None:
    """The first fit is the one that `idata` shows."""
    first, tree = fits[0], idata.copy()
    for fit in fits[1:]:
        posterior = fit.posterior
        parameters = groups.parameter_group(posterior.quantities, len(posterior.draws.points), fit.clusters.tolist())
        tree[f"mixtab/k{fit.k}/posterior"] = parameters
        tree[f"mixtab/k{fit.k}/sample_stats"] = groups.sample_stats_group(posterior)
    # The arrays have these columns only as they were scaled or numbered.
    roles = locate_columns(first.frame, _role_names(first.posterior.model.encoding), allow_absent=True)
    tree["mixtab/index"] = xr.Dataset({"arrow": ("byte", frame_to_bytes(first.frame.index, roles))})
    _write(path, tree, fits, [_record(fit) | {"data": fit.posterior.data} for fit in fits], sweep)


def _record(fit: FitResult) -> dict[str, Any]:
    return {
        "model": fit.posterior.model,
        "schema": fit.schema,
        "method": fit.method,
        "seed": fit.seed,
        "names": fit.clusters.tolist(),
        "hues": fit.hues,
        "history": fit.posterior.draws.history,
    }


def _write(path: PathLike, tree: xr.DataTree, fits: Sequence[FitResult], records: list, sweep: dict | None) -> None:
    encode = Encoder()
    description = {
        "format_version": VERSION,
        "written_by": version("mixtab"),
        "own_families": encode(fingerprints(fit.posterior.model for fit in fits)),
        "fits": [{name: encode(value) for name, value in record.items()} for record in records],
        "sweep": encode(sweep),
    }
    tree["mixtab/arrays"] = xr.Dataset({"npz": ("byte", encode.stored_arrays())})
    container.write(path, tree, description)


def read(tree: xr.DataTree, description: dict[str, Any]) -> Contents:
    decode = Decoder(tree["mixtab/arrays"]["npz"].to_numpy())
    decode.families = recognise(decode(description["own_families"]))
    records = [{name: decode(plain) for name, plain in record.items()} for record in description["fits"]]
    frame, fits = _frame(tree, records[0]["model"].encoding, records[0]["data"]), []
    for position, record in enumerate(records):
        model = record["model"]
        node = tree[f"mixtab/k{model.k}"] if position else tree
        points = read_points(model, node["posterior"].to_dataset())
        draws = Draws(record["method"], points, read_statistics(node), record["history"])
        posterior = Posterior(model, record["data"], draws, record["seed"], available_cores())
        fits.append(SavedFit(posterior, record["schema"], frame, record["names"], record["hues"]))
    return Contents(tree, fits, decode(description["sweep"]))


def _role_names(encoding: Encoding) -> list[str]:
    return [*(source.name for source in (encoding.weights, encoding.labels) if source), *filter(None, [encoding.unit])]


def _frame(tree: xr.DataTree, encoding: Encoding, data: Dataset) -> pd.DataFrame:
    roles = frame_from_bytes(tree["mixtab/index"]["arrow"].to_numpy())
    frame = encoding.write(data.rows())
    for name in roles:
        frame[name] = roles[name].array
    return frame.set_axis(roles.index)
