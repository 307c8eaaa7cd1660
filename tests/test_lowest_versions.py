"""One pass through every library that mixtab depends on. `make test-lowest` runs it at their lower bounds."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import fit

import mixtab as mt
from mixtab.sklearn import MixtureClusterer


@pytest.fixture(scope="module")
def frame():
    return mt.datasets.customers(200)[0][["age", "visits", "region"]]


@pytest.fixture(scope="module")
def found(frame):
    return fit(mt.Schema.infer(frame, related=False), frame, 2, draws=200, chains=2, starts=2)


def test_saving_and_arviz(found, tmp_path):
    found.save(tmp_path / "fit.nc")
    with ThreadPoolExecutor(2) as pool:
        assert all(each.predict().equals(found.predict()) for each in pool.map(mt.load, [tmp_path / "fit.nc"] * 2))
    assert az.loo(found.idata).elpd == pytest.approx(found.loo().elpd, abs=0.1)
    assert az.loo_pit(found.idata, var_names="age")["age"].mean() == pytest.approx(0.5, abs=0.1)


def test_scoring_elsewhere(found, frame):
    assert found.predict(dd.from_pandas(frame, npartitions=2)).compute().tolist() == found.predict().tolist()
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("rows", connection)
        scored = pd.read_sql(found.to_sql("rows", "sqlite"), connection)
    # The posterior is wide here, and its plain mean would be off by 0.08.
    assert np.mean(abs(scored.probability_0 - found.predict_proba()[0])) < 0.05
    assert MixtureClusterer(found.schema, 2, method="em", random_state=1).fit(frame).transform(frame).shape == (200, 2)


def test_report_and_workbook(found, tmp_path):
    found.report(tmp_path / "report.html")
    found.to_excel(tmp_path / "report.xlsx")
    assert "region" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pd.read_excel(tmp_path / "report.xlsx", sheet_name=None)) > 1
