import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("MIXTAB_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real tables. They belong to other people, so they are not in the repository."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real tables in {DATA}; set MIXTAB_DATA")
    return DATA
