"""CmdStan on the complete customers. Its C++ build and the search for the mode are off the clock."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd

from benchmarks.clock import CORES, clock
from benchmarks.peers.ess import smallest_ess

STARTS = 20


def stan_data(table):
    def cells(*families):
        return table.frame[table.columns(*families)].to_numpy(float)

    age, hurdles, counts, flags = map(cells, ["normal", "hurdle_gamma", "poisson", "bernoulli"])
    age = (age - age.mean()) / age.std()
    amounts = np.hstack([cells("gamma"), hurdles])
    amounts /= amounts.mean(0)
    education, status = (pd.get_dummies(table.frame[column]) for column in table.columns("categorical"))
    gamma = [amounts > 0, amounts, np.log(np.where(amounts > 0, amounts, 1))]
    statistics = np.hstack([np.ones_like(age), age, age**2, *gamma, hurdles == 0, counts, flags, education, status])
    blocks = {
        "statistic_count": statistics,
        "amounts": amounts,
        "hurdles": hurdles,
        "counts": counts,
        "flags": flags,
        "educations": education,
        "statuses": status,
    }
    widths = {name: block.shape[1] for name, block in blocks.items()}
    return widths | {"rows": len(age), "K": table.k, "statistics": statistics, "log_mean_count": np.log(counts.mean(0))}


def best_mode(model, data, seed):
    modes = []
    for start in range(STARTS):
        with suppress(RuntimeError):  # a line search can fail from a poor start
            modes.append(model.optimize(data, seed=seed * STARTS + start, jacobian=True, inits=0.5, sig_figs=12))
    return max(modes, key=lambda mode: mode.optimized_params_dict["lp__"]).stan_variables()


def sample(table, seed):
    if "CMDSTAN" not in os.environ:
        raise FileNotFoundError("CmdStan is absent; set CMDSTAN to its folder")
    data = stan_data(table)
    with tempfile.TemporaryDirectory() as folder:
        model = cmdstanpy.CmdStanModel(stan_file=shutil.copy(Path(__file__).with_name("customers.stan"), folder))
        mode = best_mode(model, data, seed)
        with clock() as cost:
            fit = model.sample(data, chains=4, parallel_chains=CORES, inits=mode, seed=seed, show_progress=False)
            variables = fit.stan_variables()
    by_chain = [draws.reshape(fit.chains, -1, *draws.shape[1:]) for draws in variables.values()]
    # No memory figure: the chains ran in other processes.
    yield {"seconds": cost["seconds"], "min_ess": smallest_ess(by_chain)}
