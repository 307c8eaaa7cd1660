import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from helpers import sweep as quiet_sweep
from matplotlib.text import Text

import mixtab as mt
from mixtab.cli import schema_file


@pytest.fixture(scope="module")
def cloud():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(300, 1)) + 0.5 * rng.normal(size=(300, 3)), columns=["a", "b", "c d"])


def test_a_continuum_and_the_criterions_own_answer_are_shown_everywhere(cloud, tmp_path):
    sweep = quiet_sweep(dict.fromkeys(cloud, "normal"), cloud, range(1, 4), method="advi", draws=100)
    assert (sweep.best_k, sweep.predictive_k, sweep.choice.continuum) == (1, 3, True)
    figure = sweep.plot()
    sweep.choose(2).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in (repr(sweep), " ".join(text.get_text() for text in figure.findobj(Text)), page):
        assert "continuum" in shown and re.search(r"WAIC[^.]*K=3", shown)
    assert page.index("stretches of a continuum") < page.index("<table")
    assert figure.findobj(lambda each: each.get_gid() == "predictive")[0].get_xdata()[0] == 3


def test_unreliable_waic_is_said(cloud):
    sweep = quiet_sweep(dict.fromkeys(cloud, "normal"), cloud[:12], [1, 2], method="advi", draws=200)
    unreliable = sweep.table.query("not waic_reliable").index
    assert f"WAIC is unreliable at K={', '.join(map(str, unreliable))}," in repr(sweep)


def test_quick_fits_are_marked_and_what_was_found_can_be_pasted(cloud):
    schema = mt.Schema(dict.fromkeys(cloud, "normal"), related="auto")
    sweep = quiet_sweep(schema, cloud, [1, 2], draws=300)
    assert re.search(r"(?m)^ +2 .*quick fit$", repr(sweep)) and not re.search(r"(?m)^ +2 .*converge", repr(sweep))
    text = schema_file.text_for(schema, sweep.best, k="1,2")
    assert mt.Schema.from_toml(text).related == "auto"
    pasted = tomllib.loads("\n".join(re.findall(r"(?m)^# (.* = \{.*)$", text)))
    assert pasted and dict(schema | pasted) == dict(sweep.best.schema)
