from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import fit

import mixtab as mt


def agreement(found, frame, columns):
    return (found.predict(frame[list(columns)], absent="missing") == found.predict(frame)).mean()


def test_it_finds_the_best_pair_and_its_accuracy_holds_on_new_rows():
    # `a` and `twin` tell the same clusters apart, so the two most important columns are not the best pair.
    rng, z = np.random.default_rng(0), np.arange(3600) % 3
    means = {"a": 4.0 * (z == 0), "twin": 3.5 * (z == 0), "b": 2.0 * (z == 1), "c": 1.0 * (z == 2), "noise": 0 * z}
    frame = pd.DataFrame({name: rng.normal(mean) for name, mean in means.items()})
    found, new = fit(dict.fromkeys(frame, "normal"), frame[:600], 3, method="em"), frame[600:]
    form = found.short_form(2)
    assert (
        tuple(form.columns) == max(combinations(frame, 2), key=lambda pair: agreement(found, new, pair)) == ("a", "b")
    )
    assert form.accuracy == pytest.approx(agreement(found, new, form.columns), abs=0.04)
    assert form.baseline < 0.4 and form.by_cluster.index.equals(found.clusters)
    assert found.short_form(5).accuracy == 1
    with pytest.raises(mt.SchemaError, match="more than the fit's 5 columns"):
        found.short_form(6)


def test_it_finds_a_column_that_matters_only_through_dependence():
    rng, z = np.random.default_rng(0), np.arange(400) % 2
    size = rng.normal(size=400)
    frame = pd.DataFrame({"size": size, "width": rng.normal(2 * size + 2 * z, 0.4), "other": rng.normal(z)})
    found = fit({"size": "normal", "width": mt.Normal(given=["size"]), "other": "normal"}, frame, 2, method="em")
    form = found.short_form(2)
    assert set(form.columns) == {"size", "width"} and form.accuracy > 0.95
