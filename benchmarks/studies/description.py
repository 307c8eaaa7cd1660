"""Whether `describe` recovers a true difference of 1 between two poorly separated clusters."""

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.studies.simulated import ITEMS, covers, overlapping_items, quiet_fit, true_order

TABLES = 200


def one_table(seed):
    rng = np.random.default_rng([5, seed])
    clusters = (rng.random(1000) < 0.4).astype(int)
    frame = overlapping_items(rng, clusters)
    frame["outcome"] = rng.normal(clusters)
    fit = quiet_fit(ITEMS, frame, 2, seed, cores=1)
    order = true_order(fit)
    described = fit.describe(frame, ["outcome"]).iloc[order]
    found = {
        "relative entropy": fit.classification().entropy,
        "difference: describe": described["mean"].diff().iloc[1],
        "difference: assign, then average": frame.groupby(fit.predict())["outcome"].mean().iloc[order].diff().iloc[1],
        "coverage of 90 %": covers(described, np.array([0, 1])),
    }
    if find_spec("stepmix"):
        found["difference: StepMix, three steps with BCH"] = stepmix_difference(frame, seed)
    return found


def stepmix_difference(frame, seed):
    from stepmix import StepMix

    model = StepMix(2, n_steps=3, measurement="binary", structural="gaussian_unit", assignment="soft", correction="BCH")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.set_params(random_state=seed, progress_bar=0).fit(frame[list(ITEMS)], frame[["outcome"]])
    return abs(np.diff(model.get_parameters()["structural"]["means"].ravel())[0])


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).mean().to_dict()
