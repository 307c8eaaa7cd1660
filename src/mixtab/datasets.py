"""Simulated tables to try mixtab on."""

import numpy as np
import pandas as pd

from mixtab.families.labels import draw_codes
from mixtab.schema import Schema

_SEGMENTS = np.array(["families", "bargain hunters", "big spenders", "lapsed"])
_REGIONS = np.array(["city", "suburb", "town", "country"])


def customers(n: int = 1500, seed: int | None = 0) -> tuple[pd.DataFrame, Schema]:
    """Customers from four segments, and their schema. The true `segment` and `churned` are outside the schema.

    Parameters
    ----------
    n : int
        The number of rows.
    seed : int or None
        The same seed gives the same table.

    Examples
    --------
    >>> df, schema = mt.datasets.customers(200)
    >>> df.shape, len(schema)
    ((200, 10), 8)
    """
    rng = np.random.default_rng(seed)
    segment = rng.choice(4, n, p=[0.38, 0.3, 0.2, 0.12])

    def of(*by_segment: object) -> np.ndarray:
        return np.array(by_segment)[segment]

    regions = of([0.15, 0.55, 0.2, 0.1], [0.5, 0.15, 0.25, 0.1], [0.6, 0.3, 0.05, 0.05], [0.15, 0.15, 0.3, 0.4])
    frame = pd.DataFrame(
        {
            "age": rng.normal(of(42, 29, 50, 61), of(7, 4, 9, 9)).round(),
            "income": np.where(
                rng.random(n) < 0.04, np.nan, rng.gamma(12, of(58_000, 32_000, 105_000, 41_000) / 12).round()
            ),
            "spend": rng.gamma(5, of(900, 350, 2600, 120) / 5).round(2),
            "wine": rng.gamma(3, of(90, 30, 480, 40) / 3).round(2) * (rng.random(n) < of(0.6, 0.3, 0.95, 0.15)),
            "visits": rng.poisson(of(9, 16, 6, 1.2)),
            "coupons": rng.poisson(of(2.5, 7, 0.4, 0.3)),
            "region": _REGIONS[draw_codes(rng, regions)],
            "newsletter": np.where(rng.random(n) < of(0.45, 0.85, 0.3, 0.1), "yes", "no"),
            "churned": (rng.random(n) < of(0.08, 0.2, 0.04, 0.6)).astype(int),
            "segment": _SEGMENTS[segment],
        }
    )
    families = ["normal", "gamma", "gamma", "hurdle_gamma", "poisson", "poisson", "categorical", "bernoulli"]
    return frame, Schema(dict(zip(frame.columns, families, strict=False)))


def binary_blocks(n: int = 120, columns: int = 80, k: int = 4, seed: int | None = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Binary rows from equal clusters, and the clusters. Each has p = 0.9 on its own columns and 0.1 elsewhere.

    Parameters
    ----------
    n, columns, k : int
        The numbers of rows, columns and clusters.
    seed : int or None
        The same seed gives the same table.

    Examples
    --------
    >>> items, clusters = mt.datasets.binary_blocks(n=300, columns=9, k=3)
    >>> items.shape
    (300, 9)
    """
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.arange(n) % k)
    p = np.where(clusters[:, None] == np.arange(columns) * k // columns, 0.9, 0.1)
    return pd.DataFrame((rng.random(p.shape) < p).astype(int), columns=[f"x{j}" for j in range(columns)]), clusters
