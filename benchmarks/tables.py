"""The tables that are timed: seeded simulations, and real ones from the folder in MIXTAB_DATA."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

COMMON_FAMILIES = ("normal", "poisson", "bernoulli", "categorical", "gamma")
STEPMIX_FAMILIES = ("normal", "bernoulli", "normal", "bernoulli", "categorical")


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    schema: dict[str, str]
    k: int
    labels: np.ndarray | None = None
    # (column, parameter) -> the true value in each cluster
    parameters: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    # Columns outside the schema, to serve as covariates or outcomes
    extras: tuple[str, ...] = ()
    # column -> the one column that it is given
    parents: dict[str, str] = field(default_factory=dict)
    unit: str | None = None

    def columns(self, *families):
        return [column for column, family in self.schema.items() if family in families]

    def codes(self, *families):
        """Each cell's level, counted from 0, with NaN where it is missing."""
        codes = {column: pd.factorize(self.frame[column], sort=True)[0] for column in self.columns(*families)}
        return pd.DataFrame(codes).where(lambda code: code >= 0)


def simulate(rows, families, k, missing=0.0, seed=0, levels=4, extras=1):
    """One column for each entry of `families`, from k clusters of unequal size."""
    rng = np.random.default_rng(seed)
    sizes = np.linspace(2, 1, k)
    labels = rng.choice(k, rows, p=sizes / sizes.sum())
    cells, schema, parameters = {}, {}, {}
    for position, family in enumerate(families):
        column = f"{family}_{position}"
        values, truth = _draw_column(rng, family, labels, k, levels)
        cells[column] = pd.Series(values).mask(rng.random(rows) < missing)
        schema[column] = family
        parameters |= {(column, name): value for name, value in truth.items()}
    outside = _draw_extras(rng, labels, k, extras)
    return Table(pd.DataFrame(cells | outside), schema, k, labels, parameters, tuple(outside))


def _draw_column(rng, family, labels, k, levels):
    """The cells, and those true parameters that are one number a cluster."""
    match family:
        case "normal":
            mu, sigma = rng.normal(0, 1, k), rng.uniform(0.7, 1.3, k)
            return rng.normal(mu[labels], sigma[labels]), {"mu": mu, "sigma": sigma}
        case "gamma":
            return rng.gamma(3, rng.lognormal(2, 0.6, k)[labels]), {}
        case "poisson":
            mu = rng.lognormal(1, 0.6, k)
            return rng.poisson(mu[labels]), {"mu": mu}
        case "bernoulli":
            p = rng.uniform(0.1, 0.9, k)
            return rng.binomial(1, p[labels]), {"p": p}
        case "categorical":
            codes = np.empty(len(labels), int)
            for cluster, p in enumerate(rng.dirichlet(np.full(levels, 2.0), k)):
                codes[labels == cluster] = rng.choice(levels, (labels == cluster).sum(), p=p)
            names = [f"level {code}" for code in range(levels)]
            return pd.Categorical.from_codes(codes, names).remove_unused_categories(), {}
        case "ordinal":
            latent = rng.logistic(rng.normal(0, 1, k)[labels])
            return 1 + np.digitize(latent, np.linspace(-2, 2, levels - 1)), {}
    raise ValueError(f"cannot simulate {family}")


def _draw_extras(rng, labels, k, count):
    # Normal columns of equal spread make membership exactly a multinomial logit in them.
    return {f"extra_{position}": rng.normal(rng.normal(0, 0.5, k)[labels]) for position in range(count)}


def mixed(rows, columns, k, missing=0.0, seed=0, families=COMMON_FAMILIES, **options):
    """Columns that take `families` in turn."""
    return simulate(rows, islice(cycle(families), columns), k, missing, seed, **options)


def binary_blocks(seed=0):
    """120 rows from four equal clusters, each with p = 0.9 on its own 20 of 80 columns and 0.1 elsewhere."""
    rng, k = np.random.default_rng(seed), 4
    labels = np.arange(k).repeat(30)
    p = np.where(np.eye(k), 0.9, 0.1).repeat(20, axis=1)
    items = pd.DataFrame(rng.binomial(1, p[labels])).add_prefix("item_")
    parameters = {(column, "p"): truth for column, truth in zip(items, p.T, strict=True)}
    outside = _draw_extras(rng, labels, k, 1)
    return Table(items.assign(**outside), dict.fromkeys(items, "bernoulli"), k, labels, parameters, tuple(outside))


def many_levels(seed=0):
    """Ten ordinary columns and a categorical of 500 levels."""
    families = ["normal", "poisson"] * 5 + ["categorical"]
    return simulate(3_000, families, k=3, seed=seed, levels=500)


def dependent(seed=0):
    """A chain of six normal columns, and three counts that each depend on one of them."""
    table, rng = simulate(1_500, ["normal"] * 6 + ["poisson"] * 3, k=3, seed=seed), np.random.default_rng(seed + 1)
    normals, counts, frame = table.columns("normal"), table.columns("poisson"), table.frame.copy()
    parents = dict(zip(normals[1:], normals, strict=False)) | dict(zip(counts, normals, strict=False))
    for column, parent in parents.items():
        if column in normals:
            frame[column] += 0.6 * frame[parent]
        else:
            frame[column] = rng.poisson(table.parameters[column, "mu"][table.labels] * np.exp(0.25 * frame[parent]))
    return replace(table, frame=frame, parameters={}, parents=parents)


def in_units(seed=0):
    """About 600 people, with four rows each."""
    table = mixed(2_400, 10, 3, seed=seed)
    within_cluster = pd.Series(table.labels).groupby(table.labels).cumcount()
    return replace(table, frame=table.frame.assign(person=within_cluster // 4 * table.k + table.labels), unit="person")


def distinct_counts(seed=0):
    counts = np.random.default_rng(seed).choice(1_000_000, 100_000, replace=False)
    return Table(pd.DataFrame({"count": counts}), {"count": "normal"}, k=3)


def _read(name, **options):
    folder = os.environ.get("MIXTAB_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
    path = Path(folder, name)
    if not path.exists():
        raise FileNotFoundError(f"{path} is absent; set MIXTAB_DATA to the folder of real tables")
    return pd.read_csv(path, **options)


def customers():
    frame = _read("customers.tsv", sep="\t")
    joined = pd.to_datetime(frame["Dt_Customer"], dayfirst=True)
    frame = frame.assign(Age=2014 - frame["Year_Birth"], Tenure=(joined.max() - joined).dt.days)
    patterns = {
        "normal": "^Age",
        "gamma": "^Income",
        "hurdle_gamma": "^Mnt",
        "poisson": "home$|^Recency|^Num",
        "categorical": "^Education|^Marital",
        "bernoulli": "^Accepted|^Complain|^Response",
    }
    schema = {column: family for family, pattern in patterns.items() for column in frame.filter(regex=pattern)}
    return Table(frame, schema, k=3, extras=("Tenure",))


def complete_customers():
    table = customers()
    return replace(table, frame=table.frame.dropna(ignore_index=True))


def election():
    frame = _read("election.csv").iloc[:, :12]
    return Table(frame, dict.fromkeys(frame, "categorical"), k=3)


def adult():
    frame = _read("adult.csv.gz")
    numbers = {"age": "gamma", "fnlwgt": "gamma", "hours-per-week": "normal"}
    money = dict.fromkeys(["capital-gain", "capital-loss"], "hurdle_gamma")
    # education-num repeats education, and income is the table's outcome.
    labels = frame.columns.drop([*numbers, *money, "education-num", "income"])
    return Table(frame, numbers | money | dict.fromkeys(labels, "categorical"), k=4, extras=("income",))


def as_read(name, **options):
    """A table for `sweep("auto", df)`, without the known kinds of its rows."""
    return Table(_read(name, **options).drop(columns="class", errors="ignore"), {}, k=0)


NUMERIC_KINDS = (
    "ais", "banknote", "biopsy", "crabs", "ecoli", "ionosphere", "iris", "olive", "thyroid", "wdbc", "wine",
)  # fmt: skip
KINDS = (*NUMERIC_KINDS, "byar", "credit", "dermatology", "hawks", "heart", "hepatitis", "penguins", "votes", "zoo")
REAL = {
    "customers": customers,
    "complete customers": complete_customers,
    "customers as read": partial(as_read, "customers.tsv", sep="\t"),
    "election": election,
    "adult": adult,
    **{name: partial(as_read, f"kinds/{name}.csv", keep_default_na=False, na_values=[""]) for name in KINDS},
}
SIMULATED = {
    "120 x 80 binary": binary_blocks,
    "50,000 rows": partial(mixed, 50_000, 20, 4, 0.05),
    "100,000 rows": partial(mixed, 100_000, 25, 5, 0.05, families=STEPMIX_FAMILIES),
    "1,000,000 rows": partial(mixed, 1_000_000, 25, 5, 0.05, families=STEPMIX_FAMILIES),
    "1,000 binary columns": partial(mixed, 1_000, 1_000, 3, families=["bernoulli"]),
    "25 ordinal items": partial(mixed, 2_000, 25, 4, families=["ordinal"], levels=5),
    "500 levels": many_levels,
    "K=15": partial(mixed, 5_000, 20, 15),
    "40 % missing": partial(mixed, 1_000, 20, 3, 0.4),
    "five covariates": partial(mixed, 2_000, 25, 3, extras=5),
    "16 numbers": partial(mixed, 2_000, 16, 3, families=["normal", "normal", "normal", "poisson"]),
    "given": dependent,
    "unit": in_units,
    "100,000 distinct values": distinct_counts,
    "every family": partial(mixed, 300, 6, 2, 0.1, families=[*COMMON_FAMILIES, "ordinal"]),
    "growth base": partial(mixed, 3_000, 15, 2),
    "10x rows": partial(mixed, 30_000, 15, 2),
    "10x columns": partial(mixed, 3_000, 150, 2),
    "10x K": partial(mixed, 3_000, 15, 20),
}


def load(name, seed):
    return REAL[name]() if name in REAL else SIMULATED[name](seed=seed)
