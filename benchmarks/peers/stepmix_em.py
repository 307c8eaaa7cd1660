"""StepMix's EM with its default stopping rule."""

import pandas as pd
from stepmix.stepmix import StepMix

from benchmarks.clock import clock


def fit(table, seed, starts, **options):
    blocks = {
        "gaussian_diag_nan": table.frame[table.columns("normal")],
        "bernoulli_nan": table.frame[table.columns("bernoulli")],
        "categorical_nan": table.codes("categorical"),
    }
    measurement = {name: {"model": name, "n_columns": block.shape[1]} for name, block in blocks.items() if block.size}
    cells = pd.concat([blocks[name] for name in measurement], axis=1).to_numpy(float)
    if cells.shape[1] != len(table.schema):
        raise ValueError("StepMix fits only normal, bernoulli and categorical columns")
    model = StepMix(table.k, measurement=measurement, n_init=starts, random_state=seed, progress_bar=0, **options)
    with clock() as cost:
        model.fit(cells)
    yield cost | {"log_likelihood": model.score(cells) * len(cells), "reached": model.converged_}
