import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import fit
from matplotlib.text import Text

import mixtab as mt

AGREEMENT = ["never", "rarely", "often", "always"]


@pytest.fixture(scope="module")
def frame():
    rng, z = np.random.default_rng(0), (np.arange(500) % 5 < 2) * 1
    x, week = rng.normal(4 * z), rng.integers(0, 10, 500)
    items = {
        f"E{j}": np.digitize(rng.logistic((3 * z - 1.5) * sign), [-2, -1, 1, 2]) + 1
        for j, sign in enumerate([1, -1, 2])
    }
    words = {f"W{j}": np.take(AGREEMENT, np.digitize(rng.logistic(2 * z), [-1, 1, 2])) for j in range(3)}
    a = rng.normal(size=500)
    return pd.DataFrame(
        {
            **items,
            **words,
            "size": rng.choice(["S", "M", "L"], 500),
            "x": x,
            "week": week,
            "y": rng.normal(-2 * x),
            "n": rng.poisson(np.exp(1 + 0.15 * (1 - 2 * z) * week)),
            "a": a,
            "b": rng.normal(a),
        }
    )


@pytest.fixture(scope="module")
def found(frame):
    schema = {
        **dict.fromkeys(["E0", "E1", "E2"], "ordinal"),
        **dict.fromkeys(["W0", "W1", "W2"], mt.Ordinal(levels=AGREEMENT)),
        "size": mt.Ordinal(levels=["S", "M", "L"]),
        "x": "normal",
        "y": mt.Normal(given=["x"]),
        "n": mt.Poisson(given=["week"], slopes="each"),
        "block": mt.MvNormal(columns=["a", "b"], shared=["partial_corr"]),
    }
    return fit(schema, frame, 2, method="advi", draws=200)


def tagged(figure, gid):
    return figure.findobj(lambda each: each.get_gid() == gid)


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def test_items_of_a_scale_have_means_and_their_levels_on_request(found, frame):
    means, levels = found.profiles(), found.profiles(levels=True)
    np.testing.assert_allclose(means.loc["E2"].iloc[0], np.arange(1, 6) @ levels.loc["E2"])
    assert means.loc[("W0", ""), "overall"] == pytest.approx(frame["W0"].map(AGREEMENT.index).mean() + 1)
    assert means.loc["size"].index.tolist() == ["S", "M", "L"]
    assert [label.get_text() for label in found.plot_profiles(["E0"]).axes[0].get_yticklabels()] == ["E0"]
    assert "W0 = often" in words(found.plot_profiles(["W0"], levels=True))


def test_a_cluster_is_lower_on_an_item(frame):
    found = fit(dict.fromkeys(["E0", "E1", "E2"], "ordinal"), frame.assign(E1=frame["E1"].clip(2)), 2, method="em")
    own, _, overall = found.profiles().loc["E2"].iloc[0]
    assert f"lower on E2 ({own:.1f} against {overall:.1f})" in repr(found)
    assert "often" not in repr(found)


def test_the_line_plot_has_a_panel_for_each_scale(found, shop_fit):
    numbered, worded = found.plot_items().axes
    for cluster, line in enumerate(tagged(numbered, "items")):
        np.testing.assert_allclose(line.get_ydata(), found.profiles().loc[["E0", "E1", "E2"], cluster])
    assert worded.get_yticklabels()[-1].get_text().split() == ["always", "4"]
    chances = [line.get_ydata()[0] for line in tagged(shop_fit.plot_items(["newsletter"]), "items")]
    np.testing.assert_allclose(chances, shop_fit.profiles().loc["newsletter"].iloc[0, :4])


def test_the_dependence_figure_has_the_sizes_and_signs(found, frame, shop_fit):
    figure = found.plot_dependence()
    labels = [" ".join(label.get_text().split()) for label in figure.axes[0].get_yticklabels()]
    assert labels == ["y ← x", "b ↔ a", "n ← week"]
    slope, correlation, by_cluster = (dots.get_offsets()[:, 0] for dots in tagged(figure, "slopes"))
    np.testing.assert_allclose(slope, [-2 * frame["x"].std() / frame["y"].std()], atol=0.05)
    np.testing.assert_allclose(correlation, [0.5**0.5], atol=0.05)
    np.testing.assert_allclose(by_cluster / frame["week"].std(), [0.15, -0.15], atol=0.04)
    assert "1 strongest of 3" in words(found.plot_dependence(top=1))
    assert "No dependence" in words(shop_fit.plot_dependence())


def test_displays_and_reports_tell_of_both(found, tmp_path):
    assert "2 links between columns (y on x, n on week)" in repr(found) and "week (given)" in repr(found)
    found.report(tmp_path / "report.html")
    page = re.sub(r"(<[^>]*>|\s)+", " ", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert re.search(r"y falls with x all -(1\.9|2\.0)", page)
    assert "W0, W1, W2 are averaged from 1 (never) to 4 (always)" in page and "W0 = often" in page
    found.to_excel(tmp_path / "report.xlsx")
    assert {"Dependence", "Ratings by level"} <= set(openpyxl.load_workbook(tmp_path / "report.xlsx").sheetnames)
