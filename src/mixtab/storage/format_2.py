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
from mixtab.posterior.extended import ExtendedPosterior
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.representative import representative_point
from mixtab.posterior.traces import added_variables, read_points, read_statistics
from mixtab.posterior.without_rows import NoRows, PosteriorWithoutRows, incomplete_columns
from mixtab.results.fit import FitResult
from mixtab.schema import Schema
from mixtab.storage import container
from mixtab.storage.contents import Contents, SavedFit
from mixtab.storage.frames import frame_from_bytes, frame_to_bytes
from mixtab.storage.own_families import fingerprints, recognise
from mixtab.storage.plain import Decoder, Encoder
from mixtab.storage.rounding import CompactDraws, rounded_by_row
from mixtab.writing import PathLike

VERSION = 2


def save(path: PathLike, idata: xr.DataTree, fits: Sequence[FitResult], sweep: dict[str, Any] | None = None) -> None:
    """The first fit is the one that `idata` shows."""
    first, tree = fits[0], _groups_to_save(idata, fits[0].posterior)
    for fit in fits[1:]:
        tree[f"mixtab/k{fit.k}/posterior"] = groups.posterior_group(fit.posterior, fit.clusters.tolist())
        tree[f"mixtab/k{fit.k}/sample_stats"] = groups.sample_stats_group(fit.posterior)
    # The arrays have these columns only as they were scaled or numbered.
    roles = locate_columns(first.frame, _role_names(first.posterior.model.encoding), allow_absent=True)
    tree["mixtab/index"] = xr.Dataset({"arrow": ("byte", frame_to_bytes(first.frame.index, roles))})
    records = [_record(fit) | {"data": fit.posterior.data, "totals": fit.posterior.totals} for fit in fits]
    if isinstance(first.posterior, ExtendedPosterior):
        records[0]["with_outcomes"] = first.posterior.with_outcomes
    _write(path, tree, fits, records, sweep)


def _groups_to_save(idata: xr.DataTree, posterior: Posterior) -> xr.DataTree:
    """Without what is worked out only when it is read."""
    from mixtab.model.pymc_model import OBSERVED

    found = {name: node.to_dataset() for name, node in idata.children.items() if name not in ("prior", "log_prior")}
    if "posterior_predictive" in found:
        found["posterior_predictive"] = groups.replicates(posterior).first_batch()
    if "log_likelihood" in found:
        group = found["log_likelihood"].reset_coords(drop=True)
        group = group.drop_dims(set(group.dims) - set(group[OBSERVED].dims))
        found["log_likelihood"] = group.assign({n: a.copy(data=rounded_by_row(a.values)) for n, a in group.items()})
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=idata.attrs), **found})


def save_without_rows(path: PathLike, fit: FitResult) -> None:
    posterior = fit.posterior
    if isinstance(posterior, PosteriorWithoutRows):
        intervals_need_rows = posterior.intervals_need_rows
    else:
        intervals_need_rows = fit.method == "em" or not posterior.data.sampling.is_simple
    record = _record(fit) | {
        "schema": Schema(dict(fit.schema)),  # its reasons can quote cells
        "points": CompactDraws.of(posterior.draws.points),
        "shares": None if "share" in posterior.values else CompactDraws.of(posterior.quantities[0].values),
        "intervals_need_rows": intervals_need_rows,
        "incomplete": incomplete_columns(posterior),
        "representative": representative_point(posterior),
    }
    _write(path, xr.DataTree(), [fit], [record], None)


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
    if "data" not in records[0]:
        return Contents(tree, [_fit_without_rows(records[0])], None)
    frame, fits = _frame(tree, records[0]["model"].encoding, records[0]["data"]), []
    for position, record in enumerate(records):
        model = record["model"]
        node = tree[f"mixtab/k{model.k}"] if position else tree
        points = read_points(model, node["posterior"].to_dataset())
        draws = Draws(record["method"], points, read_statistics(node), record["history"])
        posterior = Posterior(model, record["data"], draws, record["seed"], available_cores(), record.get("totals"))
        if "with_outcomes" in record:
            added = added_variables(model, posterior.data, node["posterior"].to_dataset())
            posterior = ExtendedPosterior(**vars(posterior), added=added, with_outcomes=record["with_outcomes"])
        fits.append(SavedFit(posterior, record["schema"], frame, record["names"], record["hues"]))
    return Contents(tree, fits, decode(description["sweep"]))


def _fit_without_rows(record: dict[str, Any]) -> SavedFit:
    draws = Draws(record["method"], record["points"].restored(), history=record["history"])
    shares = record["shares"] and record["shares"].restored()
    posterior = PosteriorWithoutRows(
        record["model"],
        NoRows(),
        draws,
        record["seed"],
        available_cores(),
        mean_shares=shares,
        intervals_need_rows=record["intervals_need_rows"],
        incomplete=record["incomplete"],
        representative=record["representative"],
    )
    return SavedFit(posterior, record["schema"], pd.DataFrame(), record["names"], record["hues"])


def _role_names(encoding: Encoding) -> list[str]:
    return [*(source.name for source in (encoding.weights, encoding.labels) if source), *filter(None, [encoding.unit])]


def _frame(tree: xr.DataTree, encoding: Encoding, data: Dataset) -> pd.DataFrame:
    roles = frame_from_bytes(tree["mixtab/index"]["arrow"].to_numpy())
    frame = encoding.write(data.rows())
    for name in roles:
        frame[name] = roles[name].array
    return frame.set_axis(roles.index)
