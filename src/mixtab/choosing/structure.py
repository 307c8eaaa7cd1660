"""Which columns depend on which within given clusters: a sparse chain of regressions.

Every column is reduced to its residuals within the clusters, and treated as normal. That is only to choose the parents,
which takes milliseconds; the model itself is then fitted with each column's own family.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from mixtab.data.table import Table
from mixtab.families.observed import Observed
from mixtab.model.columns import ColumnPart
from mixtab.model.model import Model
from mixtab.model.regressors import Regressor

type Structure = dict[str, tuple[str, ...]]  # the parents of each column that has some

_MOST_PARENTS = 8
_MOST_LEVELS = 12
_MOST_ROWS = 3_000  # more rows than this count as this many, or the faintest dependence would be worth modelling
_MOST_MISSING = 0.3  # a missing parent is costly, so columns with gaps come late, and beyond this are no parents
_COVARIATE, _NEVER_A_PARENT = -1, 4  # ranks
_OUTLIER = 4.0  # standard deviations
_PRIOR_ROWS = 5  # that steady a small cluster's spread


@dataclass(frozen=True, eq=False)
class Terms:
    """The columns that can be related, as standardised terms side by side."""

    names: list[str]
    values: np.ndarray  # row, term; 0 where missing
    seen: np.ndarray
    owners: np.ndarray  # the column of each term
    weights: np.ndarray
    is_label: np.ndarray  # by term: whether it has few values
    ranks: np.ndarray  # by column: a column's parents have no higher rank

    @classmethod
    def of(cls, model: Model, table: Table) -> "Terms":
        """Blocks, and columns whose dependence is declared, are left as they are. Covariates can be parents."""
        parts, blocks = sorted(filter(_is_free, model.columns.values()), key=lambda part: part.name), []
        for part in parts:
            values = table.values[part.name]
            regressor = Regressor.of(part.column.modelled[0], Observed.of(values, table.weights), part.family)
            blocks.append(regressor.terms(values) / regressor.sds)
        missing = np.array([np.average(np.isnan(block[:, 0]), weights=table.weights) for block in blocks])
        # Labels come first: a number given a label is a plain shift, but a label given a number leaves it two-humped.
        kinds = np.array([0 if part.column.levels and not part.family.is_ordered else 1 for part in parts])
        ranks = kinds + 2 * (missing > 0) + _NEVER_A_PARENT * (missing > _MOST_MISSING)
        covariates = [covariate for covariate in model.covariates if len(covariate.levels) < _MOST_LEVELS]
        blocks += [covariate.terms(table.inputs[covariate.name]) / covariate.sds for covariate in covariates]
        values = np.hstack([np.zeros((len(table), 0)), *blocks])
        return cls(
            [part.name for part in parts] + [covariate.name for covariate in covariates],
            np.nan_to_num(values),
            ~np.isnan(values),
            np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks]),
            table.weights,
            np.array([len(np.unique(term[~np.isnan(term)])) < _MOST_LEVELS for term in values.T], bool),
            np.append(ranks, np.full(len(covariates), _COVARIATE)),
        )

    def within_clusters(self, membership: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each cluster, the sums of products of the residuals, in standard deviations; and those deviations."""
        weighted = membership * self.weights[:, None]
        counts = weighted.T @ self.seen + 1e-9
        means = weighted.T @ self.values / counts
        squares = np.maximum(weighted.T @ self.values**2 - counts * means**2, 0)
        pooled = squares.sum(0) / counts.sum(0) + 1e-9
        sds = np.sqrt((squares + _PRIOR_ROWS * pooled) / (counts + _PRIOR_ROWS))
        for own, mean, sd in zip(weighted.T, means, sds, strict=True):
            rows = own > 1e-3 * self.weights
            residuals = np.clip((self.values[rows] - mean) / sd, -_OUTLIER, _OUTLIER) * self.seen[rows]
            yield (residuals.T * own[rows]) @ residuals, sd

    def correlations(self, membership: np.ndarray) -> np.ndarray:
        """Pooled over the clusters."""
        products = reduce(np.add, (products for products, _ in self.within_clusters(membership)))
        scale = np.sqrt(np.diag(products)) + 1e-9
        return products / np.outer(scale, scale)

    def of_columns(self, names: Iterable[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, [self.names.index(name) for name in names]))


def _is_free(part: ColumnPart) -> bool:
    return not (part.family.is_vector or part.parents or len(part.column.levels) > _MOST_LEVELS)


def find_structure(terms: Terms, membership: np.ndarray) -> Structure:
    """The parents that pay for their slopes by the extended BIC (Chen and Chen, 2008)."""
    if len(terms.names) < 2:
        return {}
    correlations, counts = terms.correlations(membership), terms.weights @ terms.seen
    structure, earlier = {}, terms.ranks == _COVARIATE
    for column in _order(terms, correlations)[earlier.sum() :]:
        n_rows = min(counts[terms.owners == column][0] - membership.shape[1], _MOST_ROWS)
        if parents := _forward_selection(correlations, terms.owners, column, earlier, max(n_rows, 2)):
            structure[terms.names[column]] = tuple(terms.names[parent] for parent in sorted(parents))
        earlier[column] = terms.ranks[column] < _NEVER_A_PARENT
    return structure


def _order(terms: Terms, correlations: np.ndarray) -> list[int]:
    """Within a rank, the column most tied to those before it comes next, so that a tree needs one parent each."""
    starts = np.flatnonzero(np.diff(terms.owners, prepend=-1))
    ties = np.add.reduceat(np.add.reduceat(correlations**2, starts, axis=0), starts, axis=1)
    np.fill_diagonal(ties, 0)
    order: list[int] = []
    pull, ranks = 1e-3 * ties.sum(1), terms.ranks.astype(float)
    for _ in terms.names:
        order.append(int(np.where(ranks == ranks.min(), pull.round(9), -1).argmax()))
        pull, ranks[order[-1]] = pull + ties[order[-1]], np.inf
    return order


def _forward_selection(
    correlations: np.ndarray, owners: np.ndarray, column: int, allowed: np.ndarray, n_rows: float
) -> list[int]:
    """Add the parent that pays best, until none does. `factor` is a growing Cholesky factor of those chosen."""
    own, sizes = np.flatnonzero(owners == column), np.bincount(owners)
    price = sizes * len(own) * np.log(n_rows) / 2 + np.log(len(sizes))
    factor, allowed = np.zeros((0, len(owners))), allowed.copy()
    parents: list[int] = []
    while len(parents) < _MOST_PARENTS and allowed.any():
        left = np.maximum(np.diag(correlations) - (factor**2).sum(0), 1e-4)
        shared = correlations[own] - factor[:, own].T @ factor
        explained = np.minimum(shared**2 / np.outer(left[own], left), 0.999)
        gains = np.bincount(owners, -n_rows / 2 * np.log1p(-explained).sum(0))
        best = int(np.where(allowed, gains - price, -np.inf).argmax())
        if gains[best] <= price[best]:
            break
        parents.append(best)
        allowed[best] = False
        for term in np.flatnonzero(owners == best):
            row = correlations[term] - factor[:, term] @ factor
            factor = np.vstack([factor, row / np.sqrt(max(row[term], 1e-4))])
    return parents


def unequal_slopes(terms: Terms, membership: np.ndarray, structure: Structure) -> list[str]:
    """The columns whose slopes differ between clusters by enough to pay for a set in each."""
    sizes, found = terms.weights @ membership + 1e-9, []
    products = np.array([product * np.outer(sd, sd) for product, sd in terms.within_clusters(membership)])
    steady = products + _PRIOR_ROWS * products.sum(0) / sizes.sum() + 1e-9 * np.eye(len(terms.owners))
    n_rows = min(sizes.sum(), _MOST_ROWS)
    for name, given in structure.items():
        own, parents, gain = terms.of_columns([name]), terms.of_columns(given), 0.0
        among = steady[:, parents[:, None], parents]
        for term in own:
            cross, total = steady[:, parents, term], steady[:, term, term]
            least = np.maximum(total - (np.linalg.solve(among, cross[..., None])[..., 0] * cross).sum(1), 1e-4 * total)
            common = np.linalg.solve(np.tensordot(sizes / least, among, 1), (sizes / least) @ cross)
            left = np.maximum(total - 2 * cross @ common + among @ common @ common, least)
            gain += n_rows * np.average(np.log(left / least), weights=sizes) / 2
        if gain > (len(sizes) - 1) * len(own) * len(parents) * np.log(n_rows) / 2 + np.log(len(terms.names)):
            found.append(name)
    return found


def with_structure(model: Model, table: Table, structure: Structure, share_spreads: bool) -> Model:
    """The model with these further parents. The related columns' spreads can be the same in all clusters."""
    parents = {name for given in structure.values() for name in given}
    options: dict[str, dict] = {name: {"given": given} for name, given in structure.items()}
    for name, part in model.columns.items():
        if share_spreads and (name in structure or name in parents) and "shared" not in part.family.options:
            options.setdefault(name, {})["shared"] = _spreads(part)
    return with_options(model, table, options)


def with_options(model: Model, table: Table, options: Mapping[str, dict]) -> Model:
    """The model with other options for some columns' families, resolved again from the table."""
    encoding = model.encoding
    columns = tuple(replace(c, family=c.family.with_options(**options.get(c.name, {}))) for c in encoding.columns)
    parents = {name for column in columns for name in column.family.given}
    encoding = replace(encoding, columns=columns, given=tuple(s for s in encoding.inputs.values() if s.name in parents))
    return Model.resolve(encoding, table, model.k, model.concentration, model.membership)


def _spreads(part: ColumnPart) -> list[str]:
    """The positive parameters other than the location."""
    location, _ = part.family.location_of(part.parameters)
    return [name for name, p in part.parameters.items() if name != location and p.bounds == (0, np.inf)]
