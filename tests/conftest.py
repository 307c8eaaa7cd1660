import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import mixtab as mt

os.environ.setdefault("PYTENSOR_FLAGS", "cxx=")  # users need no C++ compiler, so the tests have none
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("MIXTAB_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real tables. They belong to other people, so they are not in the repository."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real tables in {DATA}; set MIXTAB_DATA")
    return DATA


@pytest.fixture(scope="session")
def customers(data_dir):
    """The real customers table, and the schema that an analyst would write first."""
    frame = pd.read_csv(data_dir / "customers.tsv", sep="\t")
    schema = {
        "Age": "normal",
        "Income": "gamma",
        **dict.fromkeys(frame.filter(regex="^Mnt"), "hurdle_gamma"),
        **dict.fromkeys(frame.filter(regex="home$|^Recency|^Num"), "poisson"),
        **dict.fromkeys(["Education", "Marital_Status"], "categorical"),
        **dict.fromkeys(frame.filter(regex="^(Accepted|Complain|Response)"), "bernoulli"),
    }
    return frame.assign(Age=2014 - frame["Year_Birth"]), schema


@pytest.fixture(scope="session")
def shop():
    """A small simulated table and its schema."""
    return mt.datasets.customers(600)


@pytest.fixture(scope="session")
def shop_fit(shop):
    frame, schema = shop
    return mt.Mixture(schema, 4).fit(frame, seed=1, progress=False)
