"""Bias, coverage and false alarms of `regress`, `contrast` and EM's intervals, where clusters overlap."""

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.studies.description import stepmix_difference
from benchmarks.studies.simulated import ITEM_CHANCES, ITEMS, covers, overlapping_items, quiet_fit, true_order

TABLES = 300
_BESIDE_STEPMIX = 20  # tables; it takes far longer than the rest
_ROWS = 1000


def one_table(seed):
    rng = np.random.default_rng([6, seed])
    x = rng.normal(size=_ROWS)
    clusters = (rng.random(_ROWS) < expit(x)).astype(int)
    frame = overlapping_items(rng, clusters).assign(
        x=x,
        outcome=rng.normal(clusters),
        confounded=rng.normal(clusters + x),
        unrelated=rng.exponential(size=_ROWS),
        only_x=rng.normal(x),
        label=rng.choice(["u", "v", "w"], _ROWS, p=[0.6, 0.3, 0.1]),
    )
    fit = quiet_fit(ITEMS, frame, 2, seed, method="em", cores=1)
    order = true_order(fit)
    sign = 1 if order == [1, 0] else -1  # of the first cluster minus the second
    slope, profiles = fit.regress(None, ["x"], reference=order[0]).iloc[[1]], fit.profiles(tidy=True)
    plain, adjusted = fit.contrast(None, "outcome").pairs, fit.contrast(None, "confounded", ["x"]).pairs
    found = {
        "relative entropy": fit.classification().entropy,
        "regress: slope of 1": slope["mean"].item(),
        "regress: coverage": covers(slope, 1),
        "contrast: difference of 1": sign * plain["difference"].item(),
        "contrast: coverage": covers(plain, sign),
        "adjusted contrast: difference of 1": sign * adjusted["difference"].item(),
        "adjusted contrast: coverage": covers(adjusted, sign),
        "contrast: false alarms, number": fit.contrast(None, "unrelated").p_value < 0.05,
        "contrast: false alarms, adjusted": fit.contrast(None, "only_x", ["x"]).p_value < 0.05,
        "contrast: false alarms, label": fit.contrast(None, "label").p_value < 0.05,
        "EM: coverage of a share": covers(fit.summary().iloc[:1], 0.5),
        "EM: coverage of the items": covers(profiles, np.tile(ITEM_CHANCES[order], 6)),
    }
    if find_spec("stepmix") and seed % TABLES < _BESIDE_STEPMIX:
        found |= {
            "beside StepMix: regress": found["regress: slope of 1"],
            "beside StepMix: its slope": stepmix_slope(frame, seed),
            "beside StepMix: contrast": found["contrast: difference of 1"],
            "beside StepMix: its difference": stepmix_difference(frame, seed),
        }
    return found


def stepmix_slope(frame, seed):
    from stepmix import StepMix

    settings = {"structural_params": {"method": "newton-raphson", "lr": 1.0}, "random_state": seed, "progress_bar": 0}
    model = StepMix(2, n_steps=3, measurement="binary", structural="covariate", correction="ML", **settings)
    with warnings.catch_warnings(action="ignore"):
        model.fit(frame[list(ITEMS)], frame[["x"]])
    return abs(np.diff(model.get_parameters()["structural"]["beta"][:, 1]).item())


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).astype(float).mean().to_dict()
