"""Opens files of format version 1, which hold no model, by working it out from their table as that release did.

Its rules are frozen here: priors scaled by the plain standard deviation, floors of a whole step, no rounding, no wild
cells, and weights as counts. Nothing in this module may follow a later change to the defaults.
"""

from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logit

from mixtab.data.columns import Column
from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Encoding
from mixtab.data.sources import Source
from mixtab.data.table import Table
from mixtab.families import Family, Prior
from mixtab.families.links import Increasing, Simplex
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter
from mixtab.limits import available_cores
from mixtab.model.columns import ColumnPart
from mixtab.model.membership import Covariates, Membership
from mixtab.model.model import Model
from mixtab.model.regressors import Regressor
from mixtab.posterior.draws import Draws
from mixtab.posterior.history import History
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.traces import read_points, read_statistics
from mixtab.schema import Schema
from mixtab.storage.contents import Contents, SavedFit
from mixtab.storage.frames import frame_from_bytes


def read(tree: xr.DataTree, description: dict[str, Any]) -> Contents:
    schema = Schema.from_dict(description["schema"])
    encoding = _encoding(description["encoding"], schema)
    table = _table(tree, encoding)
    data, frame = Dataset.of(table, "counts"), encoding.write(table)
    for source, values in ((encoding.weights, table.weights), (encoding.labels, table.labels)):
        if source:
            frame[source.name] = source.write(values)
    frame.index = frame_from_bytes(tree["mixtab/index"]["arrow"].to_numpy()).index
    columns = {column.name: _column_part(column, data.table) for column in encoding.columns}
    covariates = tuple(_covariate(source, data.table) for source in encoding.covariates)
    membership, fits = (Covariates if covariates else Membership)(c.name for c in covariates), []
    for position, saved in enumerate(description["fits"]):
        model = Model(encoding, columns, membership, covariates, description["concentration"], saved["k"])
        node = tree[f"mixtab/k{model.k}"] if position else tree
        points = read_points(model, node["posterior"].to_dataset())
        draws = Draws(saved["method"], points, read_statistics(node), History.from_format_1(saved["facts"]))
        posterior = Posterior(model, data, draws, saved["seed"], available_cores())
        fits.append(SavedFit(posterior, schema, frame, saved["names"]))
    if (sweep := description["sweep"]) is not None:
        attrs = tree["comparison"].attrs
        choice = {"k": fits[0].posterior.model.k, "settled": bool(attrs["settled"]), "rule": sweep["rule"]}
        sweep = {"choice": choice, "reason": attrs["reason"], "failures": sweep["failures"]}
    return Contents(tree, fits, sweep)


def _encoding(plain: dict[str, Any], schema: Schema) -> Encoding:
    def source(item: Any) -> Any:
        return Source.from_plain(item) if isinstance(item, dict) else item

    columns = tuple(
        Column(c["name"], c["key"], schema[c["name"]], tuple(map(source, c["sources"]))) for c in plain["columns"]
    )
    return Encoding(columns, tuple(map(source, plain["covariates"])), source(plain["weights"]), source(plain["labels"]))


def _table(tree: xr.DataTree, encoding: Encoding) -> Table:
    # A node of a tree takes time in proportion to its size to give each variable, which a Dataset does not.
    observed, n_rows = tree["observed_data"].to_dataset(), tree["observed_data"].sizes["row"]
    constants = (
        {name: a.to_numpy() for name, a in tree["constant_data"].data_vars.items()} if "constant_data" in tree else {}
    )
    values = {column.name: observed[column.key].to_numpy().astype(float) for column in encoding.columns}
    for column in encoding.columns:
        if column.family.n_given:
            values[column.name] = np.column_stack([values[column.name], constants[f"{column.key}_given"]])
    inputs, start = {}, 0
    for source in encoding.covariates:  # a number, or an indicator for each level but the first
        terms = constants["covariates"][:, start : (start := start + max(len(source.levels) - 1, 1))]
        inputs[source.name] = terms @ np.arange(1.0, terms.shape[1] + 1)
    weights, labels = constants.get("weights", np.ones(n_rows)), constants.get("labels", np.full(n_rows, np.nan))
    return Table(values, weights, labels, inputs)


def _covariate(source: Source, table: Table) -> Regressor:
    values, levels = table.inputs[source.name], tuple(map(str, source.levels[1:]))
    terms = [1.0 * (values == code) for code in range(1, len(source.levels))] or [values]
    centres, sds = np.array([_moments(Observed(term, table.weights)) for term in terms]).T
    return Regressor(source.name, "levels" if levels else "identity", levels or ("",), centres, sds)


def _column_part(column: Column, table: Table) -> ColumnPart:
    family, observed = column.family, Observed.of(table.values[column.name], table.weights, column.levels)
    if not type(family).__module__.startswith("mixtab."):
        return ColumnPart(column, family.resolve(column.name, observed), family.constants(observed))
    parameters = _defaults(family.name, family, observed)
    parameters |= {key: parameters[key].with_prior(prior, key) for key, prior in family.priors.items()}
    # The other constants only keep the arithmetic precise; this one is a floor that the release did not have.
    constants = {key: value * (key != "narrowest") for key, value in family.constants(observed).items()}
    return ColumnPart(column, parameters, {key: np.asarray(value) for key, value in constants.items()})


def _defaults(name: str, family: Family, column: Observed) -> dict[str, Parameter]:
    if name.startswith("hurdle_"):
        psi = _probability(column.positive.weights.sum() / column.weights.sum())
        return {"psi": psi, **_defaults(name.removeprefix("hurdle_"), family, column.positive)}
    if name.startswith("zero_inflated_"):
        nonzero = column.positive.weights.sum() / column.weights.sum()
        kept = (1 + nonzero) / 2 if _moments(column.positive)[0] < 3 else nonzero
        counts = column.map(lambda values: values / max(kept, 0.01))
        return {"psi": _probability(kept), **_defaults(name.removeprefix("zero_inflated_"), family, counts)}
    if family.is_vector:
        return _vector_defaults(name, family, column)
    return _label_defaults(name, column) if column.levels else _number_defaults(name, family, column)


def _number_defaults(name: str, family: Family, column: Observed) -> dict[str, Parameter]:
    column = column.map(np.log) if name == "lognormal" else column
    mean, sd = _moments(column)
    if name in ("normal", "lognormal", "student_t"):
        found = {"mu": _location(mean, sd), "sigma": _spread(sd, family.options.get("resolution", _step(column)))}
        nu = Parameter(Prior.default("Gamma", alpha=2, beta=0.1), 10.0, bounds=(0, np.inf), floor=1.0)
        return found | {"nu": nu} if name == "student_t" else found
    if name == "gamma":
        shape = max(2 * (mean / sd) ** 2, 1.0)
        ceiling = max(_step(column.map(np.log)) ** -2, 2 * shape)
        return {"mu": _positive(mean or 1.0), "alpha": _positive(shape, ceiling=ceiling)}
    if name == "beta":
        variance = mean * (1 - mean)
        precision = max(2 * variance / sd**2 - 1, 2.0)
        ceiling = max(_step(column.map(logit)) ** -2 / variance, 2 * precision)
        return {"mu": replace(_probability(0.5), typical=mean), "nu": _positive(precision, ceiling=ceiling)}
    found = {"mu": _positive(max(mean, 0.5 / column.weights.sum()))}
    alpha = _positive(np.clip(2 * (mean / sd) ** 2, 2, 1e5), width=2.0, ceiling=1e6)
    return found if name == "poisson" else found | {"alpha": alpha}


def _label_defaults(name: str, column: Observed) -> dict[str, Parameter]:
    if name == "bernoulli":
        return {"p": _probability(_moments(column)[0])}
    counts = np.bincount(column.values.astype(int), column.weights, len(column.levels)) + 0.5
    if name == "categorical":
        return {"p": _probabilities(counts, column.levels)}
    cutpoints = Parameter(
        Prior.default("Normal", mu=0, sigma=4),
        levels=tuple(f"{low}|{high}" for low, high in pairwise(column.levels)),
        vector_link=Increasing.around(logit(np.cumsum(counts / counts.sum())[:-1])),
        clusters="shared",
    )
    return {"mu": Parameter(Prior.default("ZeroSumNormal", sigma=2.5), clusters="zero-sum"), "cutpoints": cutpoints}


def _vector_defaults(name: str, family: Family, column: Observed) -> dict[str, Parameter]:
    if name == "binomial":
        successes, trials = column.weights @ column.values
        return {"p": _probability((successes + 0.5) / (trials + 1))}
    names = family.feature_names(())
    if name == "mv_normal":
        margins = [Observed.of(values, column.weights) for values in column.values.T]
        mean, sd, step = np.array([(*_moments(margin), _step(margin)) for margin in margins]).T
        prior = Prior.default("TruncatedNormal", mu=0, sigma=(len(names) - 1) ** -0.5, lower=-1, upper=1)
        pairs = tuple(f"{first} ~ {second}" for first, second in combinations(names, 2))
        return {
            "mu": replace(_location(mean, sd), levels=names),
            "sigma": replace(_spread(sd, step), levels=names),
            "partial_corr": Parameter(prior, bounds=(-1, 1), floor=-0.9999, ceiling=0.9999, levels=pairs),
        }
    found = {"p": _probabilities(column.weights @ np.nan_to_num(column.values) + 0.5, names)}
    return found if name == "multinomial" else found | {"alpha": _positive(20.0, width=2.0, ceiling=1e6)}


def _moments(column: Observed) -> tuple[float, float]:
    """The mean and the standard deviation."""
    mean = float(np.average(column.values, weights=column.weights)) if len(column.values) else 0.0
    if len(column.values) == 0 or np.ptp(column.values) == 0:
        return mean, abs(mean) or 1.0
    return mean, float(np.sqrt(np.average((column.values - mean) ** 2, weights=column.weights)))


def _step(column: Observed) -> float:
    distinct, places = np.unique(column.values, return_inverse=True)
    steps, weights, sd = np.diff(distinct), np.bincount(places, column.weights)[:-1], _moments(column)[1]
    if not (real := steps > 1e-12 * sd).any():
        return sd / 100
    return float(np.quantile(steps[real], 0.5, method="inverted_cdf", weights=weights[real]))


def _location(mean: Any, sd: Any) -> Parameter:
    return Parameter(Prior.default("Normal", mu=mean, sigma=2.5 * sd), mean, sd)


def _spread(sd: Any, floor: Any) -> Parameter:
    return replace(_positive(0.7 * sd, width=1.0), floor=floor)


def _positive(typical: Any, width: float = 1.5, ceiling: float = np.inf) -> Parameter:
    prior = Prior.default("LogNormal", mu=np.log(typical), sigma=width)
    return Parameter(prior, typical, bounds=(0, np.inf), ceiling=ceiling)


def _probability(typical: float) -> Parameter:
    return Parameter(Prior.default("Beta", alpha=1, beta=1), float(np.clip(typical, 0.01, 0.99)), bounds=(0, 1))


def _probabilities(counts: np.ndarray, levels: tuple) -> Parameter:
    prior = Prior.default("Dirichlet", a=float(np.clip(20 / len(levels), 0.5, 1)))
    return Parameter(prior, levels=tuple(map(str, levels)), vector_link=Simplex.around(counts / counts.sum()))
