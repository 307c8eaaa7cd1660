"""Means by cluster of columns that did not shape the clusters, corrected for classification error.

If such a column depends on the clustered ones only through the cluster, its expectation in a row is the
memberships times the clusters' means. Solving for those means is the BCH correction with proportional assignment.
Intervals come from solving again at posterior draws, each with the rows weighted by a Bayesian bootstrap.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv

from mixtab.data.encoding import Encoding, describe_source
from mixtab.data.frames import locate_columns
from mixtab.data.labels import BLANK
from mixtab.data.sources import Source, wholly_missing
from mixtab.data.survey import Sampling, SurveyDesign
from mixtab.data.table import Table
from mixtab.data.weights import WeightsAre, read_weights, scale_weights
from mixtab.engine.density import predict
from mixtab.engine.shard import Prediction
from mixtab.errors import DataError, Problems
from mixtab.findings.unclustered import codes_for_no_answer
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.tables import interval
from mixtab.threads import one_blas_thread

_RESAMPLES = (200, 1_000)
_ROW_RESAMPLES = 20_000_000
_FEW_EVENTS = 5


@dataclass(frozen=True, eq=False)
class Outcome:
    source: Source
    values: np.ndarray
    in_model: bool = False  # then the memberships have seen it, and a plain weighted mean is right

    @property
    def is_rate(self) -> bool:
        """Whether its means are shares of rows: of a label, or of the ones among zeros and ones."""
        return bool(self.source.levels) or bool(np.isin(self.values[~np.isnan(self.values)], (0, 1)).all())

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
    fitted: pd.DataFrame,
    columns: tuple[str, ...],
    names: pd.Index,
    prob: float,
) -> pd.DataFrame:
    """A row for each column, level and cluster, with the column's `overall` mean and its `spread` (NaN for a rate)."""
    if not columns or not len(frame):
        raise DataError("There is nothing to describe. Give a table with rows, and name at least one of its columns.")
    frame, table = rows_with_outcomes(posterior, frame, fitted, columns)
    encoding = posterior.model.encoding
    used = encoding.table_columns + ([encoding.labels.name] if encoding.labels else [])
    used += [str(series.name) for series in locate_columns(frame, used, allow_absent=True).values()]
    outcomes = [
        replace(outcome, in_model=outcome.source.name in used or is_a_copy(outcome.values, table))
        for outcome in read_outcomes(frame, columns, encoding)
    ]
    with one_blas_thread():
        return _corrected_means(posterior, table, sampling_of(posterior, frame, table), outcomes, names, prob)


def read_outcomes(frame: pd.DataFrame, columns: Iterable[str], encoding: Encoding | None = None) -> list[Outcome]:
    """Under the table's own names, and with codes for no answer as the fit reads them. One error names all faults."""
    fitted = {source.name: source for c in encoding.columns for source in c.modelled} if encoding else {}
    outcomes, problems = [], Problems()
    for series in locate_columns(frame, columns).values():
        with problems.noted():
            if (own := fitted.get(str(series.name))) and (own.missing or own.censored or BLANK in own.levels):
                source = own
            else:
                codes = codes_for_no_answer(series) if encoding and encoding.is_inferred and not own else ()
                source = describe_source(str(series.name), series, codes)
            outcomes.append(Outcome(source, source.read(series)))
            if np.isnan(outcomes[-1].values).all():
                raise wholly_missing(source.name)
    problems.raise_any()
    return outcomes


def rows_with_outcomes(
    posterior: Posterior, frame: pd.DataFrame, fitted: pd.DataFrame, columns: Iterable[str]
) -> tuple[pd.DataFrame, Table]:
    """The frame, and the clustered cells of the same rows in the same order: its own, or else the fitted ones."""
    encoding = posterior.model.encoding
    modelled = [name for column in encoding.columns for name in column.family.table_columns(column.name)]
    if frame is fitted:
        return frame, posterior.data.rows()
    if not locate_columns(frame, modelled, allow_absent=True):
        return _in_fitted_order(frame, fitted, columns), posterior.data.rows()
    table = encoding.read(frame)
    if encoding.weights and (found := locate_columns(frame, [encoding.weights.name], allow_absent=True)):
        table = replace(
            table,
            weights=scale_weights(read_weights(encoding.weights, found[encoding.weights.name]), encoding.weights_are),
        )
    elif encoding.weights and _are_the_fitted_rows(posterior, table):
        table = replace(table, weights=posterior.data.row_weights)
    return frame, table


def sampling_of(posterior: Posterior, frame: pd.DataFrame, table: Table) -> Sampling:
    """How the rows that `rows_with_outcomes` returned were sampled."""
    data = posterior.data
    if (design := data.design) and not _are_the_fitted_rows(posterior, table):
        design = SurveyDesign.read(frame, design.strata_column, design.psu_column, table)
    return Sampling.of(table, data.weights_are, design)


def _are_the_fitted_rows(posterior: Posterior, table: Table) -> bool:
    data = posterior.data
    return len(table) == len(data.places) and all(
        np.array_equal(values, data.distinct.values[name][data.places], equal_nan=True)
        for name, values in table.values.items()
    )


def _in_fitted_order(frame: pd.DataFrame, fitted: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Rows are matched by an ID column, by the index, or by being the fitted table's own cells."""
    wanted = [series.name for series in locate_columns(frame, columns).values()]
    if len(frame) == len(fitted):
        once = [set(table.columns.drop_duplicates(keep=False)) for table in (frame, fitted)]
        shared = [name for name in frame.columns if name in once[0] & once[1]]
        if all(name in shared and frame[name].array.equals(fitted[name].array) for name in wanted):
            return frame
        keys = [(pd.Index(frame[name]), pd.Index(fitted[name])) for name in shared if name not in wanted]
        # Any table has the index 0, 1, 2, ... after `reset_index`, in whatever order its rows are.
        keys += [(frame.index, fitted.index)] * (not frame.index.equals(pd.RangeIndex(len(frame))))
        for given, known in keys:
            if given.is_unique and known.is_unique and ((positions := given.get_indexer(known)) >= 0).all():
                return frame.iloc[positions]
    raise DataError(
        "The table has none of the clustered columns, and nothing shows which fitted row each of its rows is. Give a "
        f"table that has the clustered columns beside {wanted[0]!r}, or an ID column that the fitted table has too."
    )


def is_a_copy(values: np.ndarray, table: Table) -> bool:
    """Whether these are a clustered column's values under another name."""
    cells = (cell for array in table.values.values() for cell in array.reshape(len(table), -1).T)
    return any(np.array_equal(cell, values, equal_nan=True) for cell in cells)


def _corrected_means(
    posterior: Posterior, table: Table, sampling: Sampling, outcomes: list[Outcome], names: pd.Index, prob: float
) -> pd.DataFrame:
    count = int(np.clip(_ROW_RESAMPLES // len(table), *_RESAMPLES))
    flat, is_estimate = posterior.uncertain_points(count), posterior.draws.method == "em"
    points = np.vstack([posterior.draws.flat[:1], flat[np.arange(count) * len(flat) // count]])
    together = None  # the resampled weights, where a survey's design ties rows together
    if sampling.strata is not None:
        together = np.array([sampling.resampled_weights(rng) for rng in posterior.rng(3).spawn(count)], np.float32)

    def sums(prediction: Prediction, rows: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        """Both sides of the equations: first for the estimate, then for each resample."""
        membership, weights = prediction.membership, table.weights[rows]
        membership[0] = mean = membership[0] if is_estimate else membership[1:].mean(0)
        rng = np.random.default_rng([posterior.seed, 3, rows.start])
        if together is None:
            weights = np.vstack([weights, _resampled_weights(table.take(rows), posterior.data.weights_are, count, rng)])
        else:
            weights = np.vstack([weights, together[:, rows]])
        instruments, found = weights[:, None, :] * mean.T.copy(), []  # resample, cluster, row
        for outcome in outcomes:
            seen, features = outcome.features(rows)
            if outcome.in_model:
                weighted = weights[:, None, :] * membership.mT * seen
                left = weighted.sum(2)[..., None] * np.eye(len(names))
            else:
                weighted = instruments if seen.all() else instruments * seen
                left = weighted @ membership
            found.append((left, (weighted.reshape(-1, len(seen)) @ features).reshape(count + 1, len(names), -1)))
        return found

    chunks = predict(posterior.model, table, points, sums, posterior.cores, each_draw=True, log_likelihood=False)
    frames = []
    for outcome, parts in zip(outcomes, zip(*chunks, strict=True), strict=True):
        left, right = (np.sum(side, axis=0) for side in zip(*parts, strict=True))
        inverse = np.linalg.pinv(left)
        means = (inverse @ right).mT  # resample, level, cluster
        means[..., left[0].sum(1) < 1e-6] = np.nan  # a cluster in which the column was never seen
        levels = [str(level) for level in outcome.source.levels] or [""]
        labels = [(outcome.source.name, level, name) for level in levels for name in names]
        effective_rows = 1 / np.maximum(np.diag(inverse[0]), 1e-300)
        figures = _within_range(outcome, means, effective_rows, prob) | _whole_table(outcome, table.weights)
        fields = {name: np.broadcast_to(values, means.shape[1:]).ravel() for name, values in figures.items()}
        frames.append(pd.DataFrame(labels, columns=["column", "level", "cluster"]).assign(**fields))
    return pd.concat(frames, ignore_index=True)


def _resampled_weights(table: Table, weights_are: WeightsAre, count: int, rng: np.random.Generator) -> np.ndarray:
    """(resample, row). A unit's rows move together, and a count of n stands for n units that move apart."""
    weights = table.weights[table.first_rows]
    if weights_are == "counts":
        return rng.gamma(weights, size=(count, len(weights)))[:, table.unit_of_row]
    return (weights * rng.exponential(size=(count, len(weights))))[:, table.unit_of_row]


def _within_range(
    outcome: Outcome, means: np.ndarray, effective_rows: np.ndarray, prob: float
) -> dict[str, np.ndarray]:
    """The estimate and its interval, by level and cluster. The correction can overshoot what a mean can be."""
    values = np.array([0.0, 1.0]) if outcome.is_rate else outcome.values[~np.isnan(outcome.values)]
    least, greatest = values.min(), values.max()
    if outcome.source.levels:
        means = np.maximum(means, 0) / np.maximum(means, 0).sum(1, keepdims=True)
    means = np.clip(means, least, greatest)
    mean, ends = means[0], interval(means[1:], prob)
    # No resample has an event in a cluster that has none, so there the bootstrap alone would claim certainty.
    for edge, end, further in ((least, "upper", np.maximum), (greatest, "lower", np.minimum)):
        if least < greatest and (outcome.is_rate or (values == edge).sum() >= _FEW_EVENTS):
            event = values[values != edge].mean() - edge
            events = effective_rows * np.minimum((mean - edge) / event, 1)
            jeffreys = edge + event * betaincinv(events + 0.5, effective_rows - events + 0.5, (1 + prob) / 2)
            ends[end] = np.where(events < _FEW_EVENTS, further(ends[end], jeffreys), ends[end])
    return {"mean": mean, **ends}


def _whole_table(outcome: Outcome, weights: np.ndarray) -> dict[str, np.ndarray]:
    seen, features = outcome.features(slice(None))
    overall = (weights @ features)[:, None] / (weights @ seen)
    variance = np.nan if outcome.is_rate else np.average((features - overall)[:, 0] ** 2, weights=weights * seen)
    return {"overall": overall, "spread": np.sqrt(variance)}
