import re
import warnings

import numpy as np
import pandas as pd
import pytest

import mixtab as mt
from mixtab.display.blocks import TextTable
from mixtab.display.wording import amount, percent
from mixtab.palette import colour

QUICK = {"method": "em", "seed": 1, "cores": 1, "progress": False}


@pytest.fixture(scope="module")
def customers():
    return mt.datasets.customers(500)


@pytest.fixture(scope="module")
def sweep(customers):
    frame, schema = customers
    return mt.sweep(schema, frame, k=range(1, 6), **QUICK)


def test_a_fit_leads_with_its_clusters_in_the_tables_units(sweep):
    fit = sweep[4]
    profiles = fit.profiles()
    spend = profiles.loc[("spend", "")]
    text = repr(fit.rename({int(spend.drop("overall").idxmax()): "Big spenders"}))
    assert text.startswith("Fit: 4 clusters in 500 rows and 8 columns")
    assert re.search(rf"Big spenders +{fit.shares[spend.drop('overall').idxmax()]:.0%}", text)
    assert f"higher spend ({spend.max():,.0f} vs {spend['overall']:,.0f})" in text
    assert "more often region = suburb" in text
    assert text.index("Big spenders") < text.index(fit.diagnostics.verdict) < text.index("Next:")
    assert all(each in fit._repr_html_() for each in fit.colours)


def test_a_display_shows_checks_only_once_they_have_been_run(customers):
    fit = mt.Mixture(customers[1], 2).fit(customers[0], **QUICK)
    assert "The checks" not in repr(fit) + fit._repr_html_()
    assert "checks" not in fit.computed
    checks = fit.check()
    assert f"The checks flag {len(checks.flagged_columns)} of 8 columns" in repr(fit)
    worst = checks.flagged_pairs.iloc[0]
    assert re.search(rf"{worst['first']} +{worst['second']} +{worst['misfit']:.2f}", repr(checks))
    assert worst["second"] in checks._repr_html_()


def test_one_cluster(sweep):
    assert "1 cluster in 500 rows" in repr(sweep[1])
    assert "the whole table" in sweep[1]._repr_html_()


def test_a_settled_sweep_marks_its_choice(sweep):
    assert repr(sweep).startswith("Sweep: BIC chooses K=4")
    assert re.search(rf"(?m)^ +4 .*{sweep.table.loc[4, 'bic']:,.1f}.* chosen$", repr(sweep))
    assert sweep._repr_html_().count('<tr class="mt-marked">') == 1


@pytest.mark.parametrize(("k", "outcome"), [([1, 2], "is not settled"), ([2], "was not compared")])
def test_an_unsettled_sweep_chooses_nothing(customers, k, outcome):
    unsettled = mt.sweep(customers[1], customers[0], k=k, **QUICK)
    for shown in (repr(unsettled), unsettled._repr_html_()):
        assert f"the number of clusters {outcome}" in shown
        assert not re.search(r"chosen|chooses", shown)


def test_a_failed_k_is_shown_with_its_cause():
    with pytest.warns(mt.ConvergenceWarning):
        sweep = mt.sweep({"x": "normal"}, pd.DataFrame({"x": [0.1, 0.4, 5.2, 5.5]}), k=[1, 9], **QUICK)
    assert re.search(r"(?m)^ +9 .*– +failed$", repr(sweep))
    assert f"K=9 failed: {sweep.failures[9][:20]}" in repr(sweep)


def test_labels_weights_covariates_and_blocks():
    rng = np.random.default_rng(0)
    second = np.arange(200) % 2
    frame = pd.DataFrame(
        rng.multinomial(20, np.where(second[:, None], [0.8, 0.2], [0.2, 0.8])), columns=["fish", "meat"]
    )
    frame = frame.assign(x=rng.normal(size=200), w=2, known=np.where(second, "coast", "inland"))
    mixture = mt.Mixture({"basket": mt.Multinomial(columns=["fish", "meat"])}, 2, covariates=["x"])
    assert "Covariates: x." in repr(mixture)
    assert "1 multinomial" in mixture._repr_html_()
    text = repr(mixture.fit(frame, weights="w", labels="known", **QUICK))
    assert "200 rows (total weight 400) and 2 columns" in text
    assert re.search(r"higher share of fish \((79|80|81)% vs (49|50|51)%\)", text)
    assert re.search(r"coast +50%", text)
    assert "x (covariate), w (weights), known (labels)" in text


def test_many_columns_and_clusters_stay_compact():
    frame, _ = mt.datasets.binary_blocks(n=150, columns=200, k=15)
    with warnings.catch_warnings(action="ignore"):
        fit = mt.Mixture(dict.fromkeys(frame, "bernoulli"), 15).fit(frame, **QUICK)
    wide = mt.Schema({f"x{j}": "normal" for j in range(1000)}, skipped={"id": "an ID"})
    for shown in (fit, wide, mt.Mixture(wide, 15)):
        assert len(repr(shown).splitlines()) < 50
        assert len(shown._repr_html_()) < 10_000
    assert re.search(r"id +skipped +an ID", repr(wide))
    assert "1,000 normal" in repr(wide)


def test_a_schema_prints_as_a_table_and_as_code():
    families = {"age": "normal", "size": mt.Ordinal(levels=["S", "L"])}
    text = repr(schema := mt.Schema(families, reasons={"age": "a bell curve"}, skipped={"id": "an ID"}))
    assert re.search(r"age +normal +a bell curve", text)
    assert eval(text[text.index("mt.Schema(") :]) == schema
    assert "inferred" in repr(mt.Mixture("auto", 2))


def test_users_text_stays_text():
    names = ["<script>alert(1)</script>", "$x$", "\x1b[2J\nred\u202e"]
    frame = pd.DataFrame({name: [name, "plain"] * 30 for name in names})
    schema = mt.Schema(dict.fromkeys(names, "categorical"))
    sweep = mt.sweep(schema, frame, k=[1, 2], **QUICK).choose(2)
    for shown in (schema, mt.Mixture(schema, 2), sweep, sweep[2].rename({0: names[0], 1: names[2]}), sweep[1].check()):
        text, html = repr(shown), shown._repr_html_()
        assert "<script>" in text
        assert "&lt;script&gt;" in html
        assert "mathjax_ignore" in html
        assert not re.search(r"<script>|\$x\$", html)
        assert not re.search("[\x1b\u202e]", text + html)


def test_wide_characters_keep_a_table_aligned():
    assert TextTable(["ab", "n"], [["年齢", "1"]]).text().splitlines() == ["  ab    n", "  年齢  1"]


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(1968.8, 12, "1969"), (52247.3, 25e3, "52,247"), (0.46, 2.9, "0.46"), (-1e-9, 50, "0.00"), (3e-9, 1e-9, "3e-09")],
)
def test_amounts_have_the_digits_that_matter(value, spread, text):
    assert amount(value, spread) == text


def test_a_small_share_is_not_rounded_to_nothing():
    assert [percent(share) for share in (0, 0.0001, 0.004, 0.38, np.nan)] == ["0%", "<0.1%", "0.4%", "38%", "–"]


def test_the_palette_never_repeats():
    assert len(set(map(colour, range(100)))) == 100
