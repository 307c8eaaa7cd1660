"""Means by cluster of columns that did not shape the clusters, corrected for classification error.

If such a column depends on the clustered ones only through the cluster, its expectation in a row is the
memberships times the clusters' means. Solving for those means is the BCH correction with proportional assignment.
Intervals come from solving again at posterior draws, each with the rows weighted by a Bayesian bootstrap.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from mixtab.data.encoding import Problems, describe_source, read_weights
from mixtab.data.frames import locate_columns
from mixtab.data.sources import Source, wholly_missing
from mixtab.data.table import Table
from mixtab.errors import DataError
from mixtab.model.density import predict
from mixtab.model.shard import Prediction
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.tables import interval

_RESAMPLES = (200, 1_000)
_ROW_RESAMPLES = 20_000_000


@dataclass(frozen=True, eq=False)
class Descriptor:
    source: Source
    values: np.ndarray
    in_model: bool  # then the memberships have seen it, and a plain weighted mean is right

    def features(self, rows: slice) -> tuple[np.ndarray, np.ndarray | sparse.csr_array]:
        values = self.values[rows]
        seen = ~np.isnan(values)
        if not self.source.levels:
            return seen, np.nan_to_num(values)[:, None]
        cells = np.flatnonzero(seen), values[seen].astype(int)
        return seen, sparse.csr_array((np.ones(seen.sum()), cells), shape=(len(values), len(self.source.levels)))


def describe(
    posterior: Posterior,
    frame: pd.DataFrame,
    fitted_index: pd.Index,
    columns: tuple[str, ...],
    names: pd.Index,
    prob: float,
) -> pd.DataFrame:
    encoding = posterior.space.encoding
    if not columns or not len(frame):
        raise DataError("There is nothing to describe. Give a table with rows, and name at least one of its columns.")
    modelled = [source.name for column in encoding.columns for source in column.modelled]
    if not locate_columns(frame, modelled, allow_absent=True) and frame.index.equals(fitted_index):
        table = posterior.space.problem.rows()  # only the new columns were given, for the fitted rows
    else:
        table = encoding.read(frame)
        if encoding.weights and (found := locate_columns(frame, [encoding.weights.name], allow_absent=True)):
            table = replace(table, weights=read_weights(encoding.weights, found[encoding.weights.name]))
    in_model = {*modelled, *(source.name for source in (*encoding.covariates, encoding.labels) if source)}
    descriptors, problems = [], Problems()
    for name, series in locate_columns(frame, columns).items():
        with problems.noted():
            source = describe_source(name, series)
            descriptors.append(Descriptor(source, source.read(series), name in in_model))
            if np.isnan(descriptors[-1].values).all():
                raise wholly_missing(name)
    problems.raise_any()
    return _corrected_means(posterior, table, descriptors, names, prob)


def _corrected_means(
    posterior: Posterior, table: Table, descriptors: list[Descriptor], names: pd.Index, prob: float
) -> pd.DataFrame:
    count, flat = int(np.clip(_ROW_RESAMPLES // len(table), *_RESAMPLES)), posterior.draws.flat
    points = flat[np.arange(count) * len(flat) // count]

    def sums(prediction: Prediction, rows: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        """Both sides of the equations: first for the estimate, then for each resample."""
        mean, weights = prediction.membership.mean(0), table.weights[rows]
        resampled = np.random.default_rng([posterior.seed, 3, rows.start]).gamma(weights, size=(count, len(weights)))
        weights, membership = np.vstack([weights, resampled]), np.concatenate([mean[None], prediction.membership])
        instruments, found = weights[:, None, :] * mean.T.copy(), []  # resample, cluster, row
        for descriptor in descriptors:
            seen, features = descriptor.features(rows)
            if descriptor.in_model:
                weighted = weights[:, None, :] * membership.mT * seen
                left = weighted.sum(2)[..., None] * np.eye(len(names))
            else:
                weighted = instruments if seen.all() else instruments * seen
                left = weighted @ membership
            found.append((left, (weighted.reshape(-1, len(seen)) @ features).reshape(count + 1, len(names), -1)))
        return found

    chunks = predict(posterior.space, table, points, sums, posterior.cores, each_draw=True, log_likelihood=False)
    frames = []
    for descriptor, parts in zip(descriptors, zip(*chunks, strict=True), strict=True):
        left, right = (np.sum(side, axis=0) for side in zip(*parts, strict=True))
        means = (np.linalg.pinv(left) @ right).mT  # resample, level, cluster
        means[..., left[0].sum(1) < 1e-6] = np.nan  # a cluster in which the column was never seen
        if descriptor.source.levels:  # the correction can overshoot the range of a probability
            means = np.maximum(means, 0) / np.maximum(means, 0).sum(1, keepdims=True)
        levels = [str(level) for level in descriptor.source.levels] or [""]
        labels = [(descriptor.source.name, level, name) for level in levels for name in names]
        means = means.reshape(count + 1, -1)
        frame = pd.DataFrame(labels, columns=["column", "level", "cluster"])
        frames.append(frame.assign(mean=means[0], **interval(means[1:], prob)))
    return pd.concat(frames, ignore_index=True)
