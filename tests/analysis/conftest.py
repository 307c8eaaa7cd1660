import pandas as pd
import pytest
from helpers import fit


@pytest.fixture(scope="package")
def gss(data_dir):
    """A real survey with missing answers, and its fit."""
    frame = pd.read_csv(data_dir / "gss08.csv")
    return frame, fit(dict.fromkeys(frame.columns[:6], "bernoulli"), frame, 3, method="em")
