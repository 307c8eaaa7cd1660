import html
import os
import re
import shutil
import subprocess

import openpyxl
import pytest

import mixtab as mt
from mixtab import demo

QUICK = {"seed": 7, "cores": 1, "progress": False}
SCRIPT = "<script>alert(1)</script>"


def section(page, name):
    """A section's words, on one line."""
    found = re.search(rf'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", found)).split())


def section_names(page):
    return re.findall(r'<section id="(\w+)">', page)


@pytest.fixture(scope="module")
def sweep():
    frame, _ = mt.datasets.customers(300)
    frame = frame[["age", "spend", "visits", "region", "churned"]].assign(
        region=frame["region"].replace("suburb", SCRIPT),
        account=[f"private-{row}" for row in range(300)],
        bought=(frame["spend"] > 500).astype(int),
        born=2020 - frame["age"].round(),
        owner="private-owner",
        parcel=[f"{row + 7001} kg" for row in range(300)],
    )
    frame = frame.set_index(frame["account"].rename("key"))
    schema = mt.Schema.infer(frame, ["churned", "bought", "born"])
    return mt.sweep(schema, frame, k=[1, 2, 3], covariates=["churned"], method="advi", draws=200, **QUICK)


@pytest.fixture(scope="module")
def path(sweep, tmp_path_factory):
    sweep.report(path := tmp_path_factory.mktemp("report") / "report.html", SCRIPT, ["bought", "born"])
    return path


@pytest.fixture(scope="module")
def page(path):
    return re.sub(r"base64,[^\"]+", "", path.read_text(encoding="utf-8"))


def test_the_report_tells_the_whole_story_in_order(page, sweep):
    expected = "clusters outcomes profiles map importance covariates trust choice dependence checks schema method"
    assert section_names(page) == expected.split()
    fit = sweep.best
    assert all(f"{share:.0%}" in section(page, "clusters") for share in fit.shares)
    assert fit.diagnostics.verdict in section(page, "trust")
    assert f"churned, one unit more {fit.coefficients()['odds_ratio'].iloc[2]:.3g} (" in section(page, "covariates")
    assert "account skipped free text or an ID" in section(page, "schema")
    assert "churned covariate" in section(page, "schema")
    assert f"0 {fit.computed['stability']['jaccard'][0]:.2f}" in section(page, "trust")
    assert fit.methods() in section(page, "method")
    assert "Seed 7" in section(page, "method")


def test_the_first_screen_is_for_a_manager(page, sweep):
    first, fit = section(page, "clusters"), sweep.best
    assert f"<h1>{html.escape(SCRIPT)}</h1>" in page
    described = fit.describe(None, ["bought", "born"]).groupby("column")["mean"]
    assert all(f"{rate:.0%}" in first for rate in described.get_group("bought") if rate > 0.01)
    assert all(f" {year:.0f} " in first for year in described.get_group("born"))
    assert all(f"{sure:.0%}" in first for sure in fit.classification().average_posterior_probability)
    early, late = page.split("For the statistician")
    assert not re.search(r"R-hat|ESS|sigma|Pareto|entropy|WAIC", early)
    assert "sigma" in late and "Pareto" in late


def test_the_workbook_has_numbers_an_index_and_text_that_stays_text(sweep, tmp_path):
    named = sweep.choose(2).rename({0: "=1+1", 1: "{=A1}\x07"})
    named.to_excel(path := tmp_path / "report.xlsx", "@title", ["bought"])
    book = openpyxl.load_workbook(path)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert book["Clusters"]["A1"].value == "@title"
    assert "The analyst chose 2 clusters" in str(list(book["Clusters"].values))

    def line(sheet, name):
        return next(row for row in book[sheet].iter_rows() if row[0].value == name)

    share, spend = line("Clusters", "=1+1")[1], named.best.profiles().loc["spend"].iloc[0].to_numpy()
    assert (share.value, share.number_format) == (pytest.approx(named.best.shares.iloc[0]), "0%")
    assert [cell.value for cell in line("Profiles", "spend")[1:4]] == pytest.approx(spend)
    assert [cell.value for cell in line("Index", "spend")[1:3]] == pytest.approx(100 * spend[:2] / spend[2])
    assert line("Outcomes", "bought")[2].value == pytest.approx(named.best.describe(None, "bought")["mean"][0])


@pytest.mark.parametrize(
    ("method", "name", "mend"),
    [
        ("report", "x.xlsx", "x.html"),
        ("report", "x.PDF", "x.html"),
        ("to_excel", "x.csv", "x.xlsx"),
        ("save", "x.csv", "x.nc"),
    ],
)
def test_a_name_must_not_promise_another_format(sweep, tmp_path, method, name, mend):
    with pytest.raises(mt.SchemaError, match=f"Name it '{mend}'"):
        getattr(sweep.best, method)(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_an_unsettled_k_is_not_presented_as_the_truth(page, sweep):
    assert not sweep.settled
    assert page.index("does not settle the number of clusters") < page.index("<table")
    choice = section(page, "choice")
    assert sweep.reason in choice
    assert "The clusters at K=2" in choice
    assert "chosen" not in choice


def test_the_report_can_be_sent_on(page, path):
    assert not re.search(r"private-|\d kg", page)
    assert str(path.parent) not in page
    assert not re.search(r"<script|<link|@import|url\(|https?:|(src|href)=\"(?!#|data:)", page)
    assert SCRIPT in section(page, "profiles")


def test_chromium_shows_every_figure_and_no_script(path, page, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    # The page allows no scripts of its own, so another one measures it in a frame as narrow as a phone.
    (probe := tmp_path / "probe.html").write_text(
        f"""<iframe width="400" src="{path.as_uri()}" onload="
        const page = this.contentDocument, drawn = [...page.images].filter(image => image.naturalWidth > 300);
        document.title = [drawn.length, page.scripts.length, page.documentElement.scrollWidth <= 400]"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, probe.as_uri()], capture_output=True, text=True, timeout=120, check=True).stdout
    assert page.count("<img") >= 6
    assert f"<title>{page.count('<img')},0,true</title>" in shown


def test_one_renamed_cluster_by_em(tmp_path):
    frame, _ = mt.datasets.customers(100)
    fit = mt.Mixture({"age": "normal"}, 1, covariates=["churned"]).fit(frame, method="em", **QUICK)
    fit.rename({0: "Everyone"}).report(path := tmp_path / "new" / "report.html")
    page = path.read_text(encoding="utf-8")
    assert section_names(page) == ["clusters", "profiles", "map", "trust", "checks", "schema", "method"]
    assert "Everyone 100%" in section(page, "clusters")


def test_a_failed_report_leaves_the_earlier_one(sweep, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(mt.Fit, "importance", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sweep.best.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_demo_ends_in_a_report(tmp_path, monkeypatch, capsys):
    sweep, (frame, schema) = mt.sweep, mt.datasets.customers(400)
    monkeypatch.setattr(mt.datasets, "customers", lambda: (frame, schema))
    monkeypatch.setattr(mt, "sweep", lambda *args, **options: sweep(*args, **options, method="em"), raising=False)
    assert demo.main([str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "chooses K=4" in printed
    assert printed.endswith(f"{tmp_path / 'report.html'}\n")
    assert "K=4 , chosen" in section((tmp_path / "report.html").read_text(encoding="utf-8"), "choice")
