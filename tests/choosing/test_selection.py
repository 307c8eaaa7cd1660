import numpy as np
import pandas as pd
import pytest
from helpers import fit
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from benchmarks.studies.noise_columns import with_noise
from benchmarks.studies.simulated import mixed_table
from mixtab.choosing.selection import select_columns


def select(schema, frame, ks=()):
    prepared = mt.Mixture(schema, 2).prepare(frame)
    return select_columns(prepared.model, prepared.data, ks)


def test_heart_keeps_eight_columns_as_varsellcm_does(data_dir):
    heart = pd.read_csv(data_dir / "heart.csv")
    heart.loc[0, "Age"] = np.nan
    numbers = dict.fromkeys(["RestBloodPressure", "SerumCholestoral", "MaxHeartRate"], "normal") | {"Age": "poisson"}
    schema = mt.Schema(dict.fromkeys(heart.columns[:12], "categorical") | numbers, select="auto")
    found = fit(schema, heart, 2, method="em")
    assert sum(not family.options.get("shared") for family in found.schema.values()) == 8
    assert adjusted_rand_score(heart["Class"], found.predict()) == pytest.approx(0.266, abs=0.001)


def test_a_hundred_columns_of_noise_change_nothing():
    rng = np.random.default_rng(0)
    frame, schema, _ = mixed_table(rng, 500, 3)
    noisy, wider = with_noise(frame, schema, rng)
    clean, found = select(schema, frame, [2, 3]), select(wider, noisy, [2, 3])
    assert found.k == clean.k == 3 and set(wider) - set(found.shared) == set(schema) - set(clean.shared)


def test_pure_noise_names_no_column():
    frame, schema = with_noise(pd.DataFrame(index=range(300)), {}, np.random.default_rng(0), 8)
    assert select(schema, frame)[:2] == ((), 1)
