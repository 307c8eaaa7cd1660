"""Scores candidate families for one column of numbers."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import logsumexp

from mixtab.data.columns import Column
from mixtab.data.encoding import Encoding
from mixtab.data.sources import Source
from mixtab.data.table import Table
from mixtab.engine.density import Density
from mixtab.families import Family
from mixtab.families.observed import Observed
from mixtab.inference.climb import Climber
from mixtab.model.model import Model

_MOST_OWN_CLUSTERS = 3
# A family that needs clusters to imitate another's shape would take over the fit, so it must be clearly better.
_OWN_CLUSTERS = 6.0
_ROUNDED_COUNT = 0.005  # a row: on counts a density only approximates, so it must be clearly better too
_HOPELESS = 0.25  # log units a row behind the leader, which no further cluster is worth trying to make up


@dataclass(frozen=True, eq=False)
class Sample:
    values: np.ndarray  # none missing
    levels: np.ndarray  # every distinct value of the whole column
    log_shares: np.ndarray | None  # each row's provisional clusters, if they bear on this column

    @cached_property
    def step(self) -> float:
        """What the values were rounded to, or 0."""
        is_whole = (self.levels == np.round(self.levels)).all() and np.diff(self.levels).min() == 1
        return 1.0 if is_whole else Observed(self.values, np.ones(len(self.values))).step


def evidence(families: list[Family], sample: Sample) -> list[float]:
    """Each family's log-likelihood within clusters, less the BIC's price for its parameters."""
    if len(families) == 1:
        return [0.0]
    score = partial(_score, sample=sample, against_counts=any(family.kind == "count" for family in families))
    if sample.log_shares is not None:
        return [score(family, sample.log_shares.shape[1]) for family in families]
    # The other columns know nothing of this one, so it may hold clusters of its own.
    scores = np.array([score(family, 1) for family in families])
    # A skewed family that a single normal beats would only patch the column's edges with its clusters.
    plain = next((value for family, value in zip(families, scores, strict=True) if family.name == "normal"), -np.inf)
    may_split = [
        f.kind == "count" or (f.kind == "continuous" and s >= plain) for f, s in zip(families, scores, strict=True)
    ]
    for k in range(2, min(_MOST_OWN_CLUSTERS, len(np.unique(sample.values))) + 1):
        leader, fewer = scores.max(), scores.copy()
        for i, family in enumerate(families):
            if may_split[i] and (k == 2 or scores[i] > leader - _HOPELESS * len(sample.values)):
                scores[i] = max(scores[i], score(family, k) - _OWN_CLUSTERS)
        if scores.max() == leader:
            return fewer.tolist()
    return scores.tolist()


def _score(family: Family, k: int, sample: Sample, against_counts: bool) -> float:
    column, cells = _as_column(family, sample)
    n_rows, log_shares = len(cells), sample.log_shares
    table = Table.of({"x": cells})
    if log_shares is None:
        table, _ = table.collapse()
    model = Model.resolve(Encoding((column,)), table, k)
    cells, climber = table.values["x"], Climber(Density(model, table, log_shares).evaluator())
    first = cells.reshape(len(table), -1)[:, 0]
    if log_shares is not None:
        starts = [np.exp(log_shares)]
    else:  # equal parts by rank, and equal parts by value
        ranks = (np.cumsum(table.weights) - table.weights / 2) / n_rows
        starts = [
            np.eye(k)[(place * k).astype(int)]
            for place in (ranks, (first - first[0]) / (np.ptp(first) * 1.001 + 1e-300))
        ]
    modes = [climber.climb(climber.m_step(start, np.zeros(model.size)).point, 60, 0.01) for start in starts[:k]]
    values = {name: v[0] for name, v in model.constrain(max(modes, key=lambda mode: mode.height).point[None]).items()}

    part, one_draw = model.columns["x"], {name: value[None] for name, value in values.items()}
    parameters = {name: value[0] for name, value in model.parameters_of("x", one_draw).items()}
    scores = part.log_density(cells, parameters)
    if sample.step and family.kind == "continuous" and "censored" not in family.options:
        # Its rivals may give probabilities, so it gives that of the numbers that round to each value.
        is_mass = (cells == 0) & (family.support == "non-negative")
        scores = np.minimum(scores + np.log(sample.step) * ~is_mass[:, None], 0)
        if against_counts:
            scores -= _ROUNDED_COUNT
            if any(v.parameter.is_on_floor(values[v.name]) for v in model.by_column["x"].values()):
                return -np.inf  # too narrow for a density to stand in for counts
    total = table.weights @ logsumexp(scores + (np.log(values["share"]) if log_shares is None else log_shares), axis=1)
    n_parameters = model.size - (k - 1) * (log_shares is not None) + family.n_given
    rows_each = n_rows / (k if log_shares is not None else 1)
    return float(np.nan_to_num(total, nan=-np.inf) - n_parameters * np.log(max(rows_each, 8)) / 2)


def _as_column(family: Family, sample: Sample) -> tuple[Column, np.ndarray]:
    if family.kind == "label":
        codes = np.searchsorted(sample.levels, sample.values).astype(float)
        return Column("x", "x", family, (Source("x", tuple(sample.levels.tolist())),)), codes
    sources = tuple(Source(s) if isinstance(s, str) else s for s in family.sources("x"))
    cells = [sample.values if isinstance(s, Source) else np.full(len(sample.values), float(s)) for s in sources]
    return Column("x", "x", family, sources), np.column_stack(cells) if family.is_vector else sample.values
