import html
import os
import re
import shutil
import subprocess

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
        owner="private-owner",
        parcel=[f"{row + 7001} kg" for row in range(300)],
    )
    frame = frame.set_index(frame["account"].rename("key"))
    schema = mt.Schema.infer(frame, ["churned"])
    return mt.sweep(schema, frame, k=[1, 2, 3], covariates=["churned"], method="advi", draws=200, **QUICK)


@pytest.fixture(scope="module")
def path(sweep, tmp_path_factory):
    sweep.report(path := tmp_path_factory.mktemp("report") / "report.html")
    return path


@pytest.fixture(scope="module")
def page(path):
    return re.sub(r"base64,[^\"]+", "", path.read_text(encoding="utf-8"))


def test_the_report_tells_the_whole_story_in_order(page, sweep):
    expected = "clusters trust choice profiles map importance checks covariates schema method"
    assert section_names(page) == expected.split()
    fit = sweep.best
    assert all(f"{share:.0%}" in section(page, "clusters") for share in fit.shares)
    assert fit.diagnostics.verdict in section(page, "trust")
    assert f"churned, one unit more {fit.coefficients()['odds_ratio'].iloc[2]:.3g} (" in section(page, "covariates")
    assert "account skipped free text or an ID" in section(page, "schema")
    assert "churned covariate" in section(page, "schema")
    assert "Seed 7" in section(page, "method")


def test_an_unsettled_k_is_not_presented_as_the_truth(page, sweep):
    assert not sweep.settled
    assert page.index("does not settle the number of clusters") < page.index("<section")
    choice = section(page, "choice")
    assert "K=3 clusters only because that is the largest" in choice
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
    assert section_names(page) == ["clusters", "trust", "profiles", "map", "checks", "schema", "method"]
    assert "Everyone 100%" in section(page, "clusters")
    assert "Intervals" not in section(page, "profiles")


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
    assert "K=4 , which BIC chooses" in section((tmp_path / "report.html").read_text(encoding="utf-8"), "choice")
