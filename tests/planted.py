"""A clean table of two clusters, to plant defects in."""

import numpy as np
import pandas as pd

N = 400
Z = np.arange(N) % 2


def base(**more):
    rng = np.random.default_rng(1)
    columns = {"a": rng.normal(3 * Z), "b": rng.normal(10 - 2 * Z), "c": rng.poisson(2 + 3 * Z)}
    return pd.DataFrame(columns | {"d": np.where(rng.random(N) < 0.25 + 0.5 * Z, "yes", "no")} | more)
