import io
import logging
import pickle
import subprocess
import sys
import warnings

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from nbclient import NotebookClient
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from mixtab.plots.fonts import font_families
from mixtab.plots.histograms import histogram
from mixtab.plots.rows import sample_rows
from mixtab.plots.text import number, shorten_all, width_of

pytestmark = pytest.mark.filterwarnings("ignore::mixtab.errors.ConvergenceWarning")

QUICK = {"seed": 1, "cores": 1, "progress": False}
PLOTS = ["profiles", "ppc", "pairs", "map", "matrix", "importance"]
LONG = "How satisfied were you with the service at the {} on the day of your most recent stay with us"
CUSTOMERS = mt.datasets.customers(400)[0]
SCHEMA = {"age": "normal", "income": "normal", "visits": "poisson", "coupons": "poisson", "region": "categorical"}


@pytest.fixture(scope="module")
def sweep():
    return mt.sweep(SCHEMA, CUSTOMERS, k=[1, 2, 3], method="advi", draws=200, **QUICK)


@pytest.fixture(scope="module")
def fit(sweep):
    return sweep[3]


@pytest.fixture(scope="module")
def blocks():
    frame, _ = mt.datasets.binary_blocks()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mixtab.inference.options.MAX_STORED_DRAWS", 450)  # too few for K=6
        return mt.sweep(dict.fromkeys(frame, "bernoulli"), frame, k=[3, 4, 5, 6], method="em", **QUICK)


@pytest.fixture(scope="module")
def awkward():
    """Blocks, many levels, an outlier, gaps, weights, a covariate, known labels and names that need care."""
    rng, n = np.random.default_rng(0), 300
    z = rng.integers(0, 2, n)
    frame = pd.DataFrame(
        {
            "$\\bad{$": np.append(rng.normal(4 * z[1:]), 666_666),
            LONG.format("bar"): rng.binomial(10, 0.2 + 0.5 * z),
            LONG.format("spa"): rng.integers(0, 40, n).astype(str),
            "fruit": rng.poisson(2 + 3 * z),
            "meat": rng.poisson(3, n),
            "x": np.where(rng.random(n) < 0.1, np.nan, rng.normal(z)),
            "y": rng.normal(z),
            "w": rng.dirichlet(np.full(n, 5)) * n,
            "covariate": rng.normal(z),
            "known": np.where((z == 0) & (rng.random(n) < 0.2), "_$x$", None),
        }
    )
    schema = {
        "$\\bad{$": "student_t",
        LONG.format("bar"): mt.Binomial(trials=10),
        LONG.format("spa"): "categorical",
        "basket": mt.Multinomial(columns=["fruit", "meat"]),
        "place": mt.MvNormal(columns=["x", "y"]),
    }
    return mt.Mixture(schema, 2, covariates=["covariate"]).fit(frame, method="em", weights="w", labels="known", **QUICK)


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def tagged(artist, gid):
    return artist.findobj(lambda each: each.get_gid() == gid)


def y_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def render(figure, format="raw"):
    with warnings.catch_warnings(action="error"):
        figure.savefig(image := io.BytesIO(), format=format)
    return image.getvalue()


def assert_within_page(figure):
    render(figure)
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert drawn.x0 >= 0 and drawn.y0 >= 0 and drawn.x1 <= width and drawn.y1 <= height
    assert not any(key.get_window_extent().overlaps(axes.bbox) for key in figure.legends for axes in figure.axes)


@pytest.fixture(scope="module")
def extremes():
    return [mt.Mixture({"age": "normal"}, k).fit(CUSTOMERS, method="em", **QUICK) for k in (1, 15)]


@pytest.mark.parametrize("name", PLOTS)
def test_every_figure_fits_its_page(name, awkward, extremes):
    for each in (awkward, *extremes):
        figure = getattr(each, f"plot_{name}")()
        assert isinstance(figure, Figure) and figure.axes
        assert_within_page(figure)


def test_profiles_show_the_profile_table(fit):
    axes, table = fit.plot_profiles(["visits"]).axes[0], fit.profiles(tidy=True).query("column == 'visits'")
    bars, intervals = tagged(axes, "means"), tagged(axes, "intervals")
    assert [to_hex(bar.get_color()[0]) for bar in bars] == fit.colours
    centres, ends = np.array([bar.get_segments()[0][:, 0] for bar in bars]).T
    drawn = np.column_stack([ends, [each.get_segments()[0][:, 0] for each in intervals]]) - centres[:, None]
    gaps = table[["mean", "lower", "upper"]].sub(table["overall"], axis=0).to_numpy()
    np.testing.assert_allclose(drawn / drawn[0, 0], gaps / gaps[0, 0])
    assert drawn[0, 0] / gaps[0, 0] > 0
    assert all(f"{mean:.1f}" in words(axes) for mean in table["mean"])


def test_profiles_lead_with_the_most_separating_and_own_up_to_cuts(blocks):
    figure = blocks[4].plot_profiles(top=5)
    assert y_labels(figure.axes[0]) == [f"{name} = 1" for name in blocks[4].importance().index[:5]]
    assert "5 of 80 columns" in words(figure)
    assert len(tagged(figure, "intervals")) == 4


def test_a_block_and_its_columns_can_each_be_asked_for(awkward):
    assert y_labels(awkward.plot_profiles("fruit").axes[0]) == ["basket: fruit", "basket: meat"]
    assert [axes.get_title("left") for axes in awkward.plot_ppc("basket").axes] == ["fruit", "meat"]


def test_ppc_shows_the_observed_shares_within_the_replicates(fit):
    visits, region = fit.plot_ppc(["visits", "region"]).axes
    shares, edges, _ = tagged(visits, "observed")[0].get_data()
    np.testing.assert_allclose(shares, np.histogram(CUSTOMERS["visits"], edges)[0] / len(CUSTOMERS))
    upper, _, lower = tagged(visits, "band")[0].get_data()
    assert ((lower <= shares) & (shares <= upper)).mean() > 0.7
    expected = CUSTOMERS["region"].value_counts(normalize=True)[y_labels(region)]
    np.testing.assert_allclose([bar.get_width() for bar in region.patches], expected)


def test_ppc_leads_with_the_worst_column(sweep):
    worst = sweep[1].check().flagged_columns.iloc[0]
    figure = sweep[1].plot_ppc(top=1)
    assert figure.axes[0].get_title("left") == worst["column"]
    assert worst["statistic"] in words(figure) and "1 of 5 columns" in words(figure)


def test_histograms_keep_zeros_and_outliers_apart():
    tables = np.random.default_rng(0).gamma(3, size=(5, 1000)) * (np.arange(1000) >= 300)
    tables[0, -1] = 666_666
    found = histogram(tables, is_count=False)
    assert found.edges[-1] < 20 and found.apart["above"][0] > 0 and found.apart["zero"][0] == 0.3
    np.testing.assert_allclose(found.shares.sum(1) + sum(found.apart.values()), 1)


def test_pairs_show_the_check(sweep):
    axes, pairs = sweep[1].plot_pairs().axes[0], sweep[1].check().pairs
    across, down = [label.get_text() for label in axes.get_xticklabels()], y_labels(axes)
    misfit = {frozenset((row.first, row.second)): row.misfit for row in pairs.itertuples()}
    cells = axes.collections[0].get_array()
    assert {frozenset((across[x], down[y])): value for (y, x), value in np.ma.ndenumerate(cells)} == misfit
    assert len(tagged(axes, "flagged")[0].get_offsets()) == pairs["flagged"].sum() > 0
    assert "3 of 5 columns" in words(sweep[1].plot_pairs(top=3))


def test_importance_bars(fit):
    axes = fit.plot_importance().axes[0]
    assert dict(zip(y_labels(axes), (bar.get_width() for bar in axes.patches), strict=True)) == dict(fit.importance())


def test_map_colours_uncertainty_and_agreement(fit):
    figure = fit.plot_map("kmeans")
    ours, theirs = ([to_hex(colour) for colour in axes.collections[0].get_edgecolor()] for axes in figure.axes)
    assert ours == [fit.colours[cluster] for cluster in fit.predict()]
    hollow = [to_hex(colour) == "#ffffff" for colour in figure.axes[0].collections[0].get_facecolor()]
    assert hollow == (fit.predict_proba().max(axis=1) < 0.8).tolist()
    assert f"adjusted Rand index {adjusted_rand_score(ours, theirs):.2f}" in words(figure)
    assert f"Cluster 0 ({fit.shares[0]:.0%})" in words(figure)


def test_matrix_is_the_table_in_blocks(blocks):
    axes, (frame, _) = blocks[4].plot_matrix().axes[0], mt.datasets.binary_blocks()
    image = np.asarray(axes.images[0].get_array())
    table = frame[[label.get_text().removesuffix(" = 1") for label in axes.get_xticklabels()]]
    assert sorted(image.tolist()) == sorted(table.to_numpy().tolist())
    np.testing.assert_allclose(image.reshape(4, 30, 4, 20).mean((1, 3)), 0.1 + 0.8 * np.eye(4), atol=0.06)
    assert [line[0, 1] for line in tagged(axes, "dividers")[0].get_segments()] == [30, 60, 90]


def test_rows_are_sampled_by_weight_and_say_so(fit):
    frame = pd.DataFrame({"age": [20.0, 30, 45, 60], "n": [700, 200, 100, 0]})
    weighted = mt.Mixture({"age": "normal"}, 1).fit(frame, method="em", weights="n", weights_are="counts", **QUICK)
    ages = sample_rows(weighted.posterior, 5000).table.values["age"]
    assert pd.Series(ages).value_counts().to_dict() == {20: 700, 30: 200, 45: 100}
    rows = sample_rows(fit.posterior, 50)
    assert len(rows.table) == 50 and "50 of the 400" in rows.note


def test_criteria_show_the_table_and_no_unsettled_choice(sweep):
    figure, table = sweep.plot(), sweep.table
    np.testing.assert_allclose(tagged(figure, "waic")[0].get_ydata(), table["elpd_diff"])
    np.testing.assert_allclose(tagged(figure, "loo")[0].get_ydata(), table["elpd_loo"] - table["elpd_loo"].max())
    errors = [np.ptp(bar[:, 1]) / 2 for bar in tagged(figure, "waic errors")[0].get_segments()]
    np.testing.assert_allclose(errors, 2 * table["dse"])
    assert not sweep.settled and "Suggested" in words(figure)
    for each in (figure, sweep.plot_flow()):
        assert "not settled" in words(each) and "chose" not in words(each).lower()
        assert_within_page(each)


def test_criteria_under_em_with_a_failed_k(blocks):
    figure, bic = blocks.plot(), blocks.table["bic"]
    np.testing.assert_allclose(tagged(figure, "bic")[0].get_ydata(), bic - bic.min())
    assert "BIC chooses K=4" in words(figure) and "WAIC" not in words(figure)
    assert tagged(figure, "best")[0].get_center()[0] == pytest.approx(4)
    for each in (figure, blocks.plot_flow()):
        assert "K=6 failed" in words(each)
        assert_within_page(each)


def test_a_sweep_of_one_k_claims_no_choice(sweep):
    single = mt.sweep(SCHEMA, CUSTOMERS, k=2, method="advi", draws=50, **QUICK)
    for figure in (single.plot(), single.plot_flow()):
        assert "was not compared" in words(figure)
        assert_within_page(figure)


def test_flow_follows_the_rows(sweep):
    axes = sweep.plot_flow().axes[0]
    assert [to_hex(bar.get_facecolor()) for bar in axes.containers[-1]] == sweep[3].colours
    flows = pd.crosstab(sweep[2].predict(), sweep[3].predict(), normalize=True).to_numpy()
    widths = [path.vertices[-2, 1] - path.vertices[0, 1] for path in axes.collections[-1].get_paths()]
    np.testing.assert_allclose(widths, flows[flows > 0])


def test_names_stay_text(awkward):
    assert awkward.plot_map().legends[0].get_texts()[0].get_text().startswith("_$x$ (")
    labels = y_labels(awkward.plot_importance().axes[0])
    assert "$\\bad{$" in labels and len(set(labels)) == 5


def test_shortened_names_stay_distinct():
    bar, spa = shorten_all([LONG.format("bar"), LONG.format("spa")], 2)
    assert "bar" in bar and "spa" in spa
    short = shorten_all(["x" * 50 + letter + "x" * 50 for letter in "abc"], 2)
    assert len(set(short)) == 3 and all(width_of(name) <= 2.05 for name in short)


@pytest.mark.parametrize(
    ("value", "resolution", "text"),
    [(52247.3, 4000, "52,247"), (1e9 + 0.5, 0.2, "1,000,000,000.5"), (-0.25, 0.1, "−0.25")],
)
def test_numbers_show_the_digits_that_differ(value, resolution, text):
    assert number(value, resolution) == text


@pytest.mark.parametrize("name", ["profiles", "map", "matrix"])
def test_japanese_names_find_a_font(fit, name, caplog):
    if len(font_families()) == 1:
        pytest.skip("no CJK font is installed")
    with caplog.at_level(logging.WARNING):
        figure = getattr(fit.rename({0: "常連のお客様"}), f"plot_{name}")()
        render(figure), render(figure, "svg")
    assert "常連のお客様" in words(figure) and not caplog.records


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("profiles", {"columns": ["incme"]}, "Did you mean 'income'"),
        ("ppc", {"columns": "Visit"}, "Did you mean 'visits'"),
        ("profiles", {"columns": []}, "at least one column"),
        ("map", {"compare": "k-means"}, "Did you mean 'kmeans'"),
        ("importance", {"top": 0}, "top=0"),
        ("pairs", {"top": "all"}, "top='all'"),
    ],
)
def test_bad_options(fit, name, options, message):
    with pytest.raises(mt.SchemaError, match=message):
        getattr(fit, f"plot_{name}")(**options)


def test_figures_repeat_and_leave_no_trace(fit):
    from matplotlib import pyplot

    settings, open_figures = dict(mpl.rcParams.copy()), pyplot.get_fignums()
    assert render(fit.plot_map("kmeans")) == render(fit.plot_map("kmeans"))
    assert render(fit.plot_ppc("age")) == render(fit.plot_ppc("age"))
    assert dict(mpl.rcParams.copy()) == settings and pyplot.get_fignums() == open_figures
    assert render(pickle.loads(pickle.dumps(fit.plot_importance())))


def test_a_dark_style_changes_no_figure(fit):
    usual = render(fit.plot_importance())
    with mpl.style.context("dark_background"):
        assert render(fit.plot_importance()) == usual


PAGE = "from mixtab.plots.page import Page\npage = Page.headed(3, 1, 'Title', [])\npage.panel(0, 0, 1, 1)\n"


def test_a_notebook_displays_a_figure_once():
    sources = [
        f"{PAGE}import sys\nassert 'matplotlib.pyplot' not in sys.modules\npage",
        "page.show()",
        f"{PAGE}page",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    for cell in NotebookClient(notebook, timeout=60).execute().cells:
        assert ["image/png" in output.get("data", {}) for output in cell.outputs] == [True]


def test_a_script_can_show_a_figure():
    script = (
        f"{PAGE}from matplotlib import pyplot\npyplot.switch_backend('agg')\n"
        "pyplot.show = lambda block: print(pyplot.gcf() is page)\npage.show()\nprint(pyplot.get_fignums())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "[]"]
