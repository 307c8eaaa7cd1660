import io
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mixtab as mt
from mixtab import cli
from mixtab.cli.messages import run

QUICK = ["--method", "em", "--cores", "1"]
FILES = {"report.html", "report.xlsx", "clusters.csv", "fit.nc", "model.nc", "schema.toml"}
SCHEMA = '# my notes\n[columns]\nage = "normal"\nspend = "gamma"\nvisits = "poisson"\nregion = "categorical"\n'


def main(*arguments):
    return cli.main(list(map(str, arguments)))


def only_error(capsys):
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("mixtab: error: ")
    assert printed.err.count("\n") == 1
    return printed.err


@pytest.fixture(scope="module")
def frame():
    return mt.datasets.customers(200)[0][["age", "spend", "visits", "region", "churned", "segment"]]


@pytest.fixture
def table(frame, tmp_path):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    return path


@pytest.fixture(scope="module")
def out(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    frame.to_csv(table := folder / "table.csv", sep=";", decimal=",", index=False)
    assert main("fit", table, "--k", "1,3", "--exclude", "segment,churned", "--out", folder / "out", *QUICK) == 0
    return folder / "out"


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(mt.Sweep, "report", lambda *_, **__: None)
    monkeypatch.setattr(mt.Sweep, "to_excel", lambda *_, **__: None)


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(mt, "sweep", lambda *_, **__: pytest.fail("it began to fit"))


def test_fit_writes_its_files(out, frame):
    assert {path.name for path in out.iterdir()} == FILES
    sweep, clusters = mt.load(out / "fit.nc"), pd.read_csv(out / "clusters.csv")
    assert list(sweep) == [1, 3]
    assert list(clusters) == ["cluster", "probability_0", "probability_1", "probability_2"]
    assert clusters["cluster"].tolist() == sweep.best.predict(frame).tolist()
    np.testing.assert_allclose(clusters.iloc[:, 1:], sweep.best.predict_proba(frame), atol=1e-7)
    assert list(mt.Schema.from_toml((out / "schema.toml").read_text())) == ["age", "spend", "visits", "region"]
    assert "3 clusters in 200 rows and 4 columns" in (out / "report.html").read_text(encoding="utf-8")


def test_predict_agrees_with_fit(out, table, tmp_path, capsys):
    assert main("predict", out / "fit.nc", table) == 0
    assert capsys.readouterr() == ((out / "clusters.csv").read_text(), "")
    assert main("predict", out / "fit.nc", table, "--out", tmp_path / "new.csv") == 0
    assert (tmp_path / "new.csv").read_text() == (out / "clusters.csv").read_text()


def test_the_small_file_predicts_and_cannot_report(out, table, tmp_path, capsys):
    assert main("predict", out / "model.nc", table) == 0
    assert capsys.readouterr() == ((out / "clusters.csv").read_text(), "")
    assert main("report", out / "model.nc", "--out", tmp_path) == 1
    assert "holds no rows" in only_error(capsys)


def test_sql_scores_a_database_under_the_users_names(out, frame, capsys):
    assert main("sql", out / "fit.nc", "shop", "--dialect", "sqlite", "--keep", "id", "--names", "a", "b's", "c") == 0
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("shop", database, index_label="id")
        scored = pd.read_sql(capsys.readouterr().out, database, index_col="id").sort_index()
    assert (
        scored["cluster"].map(["a", "b's", "c"].index).tolist() == pd.read_csv(out / "clusters.csv")["cluster"].tolist()
    )


def test_names_like_formulas_stay_text(out, table, tmp_path, capsys):
    mt.load(out / "fit.nc").best.rename({0: "=1+1", 1: -1, 2: "都市, north"}).save(tmp_path / "one.nc")
    assert main("predict", tmp_path / "one.nc", table) == 0
    clusters = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert set(clusters["cluster"]) == {"'=1+1", "-1", "都市, north"}
    assert clusters.columns[1] == "probability_=1+1"


@pytest.mark.parametrize("option", ["--unknown", "--absent"])
def test_predict_names_the_option_that_mends_a_table(out, frame, table, option, capsys):
    (frame.assign(region="moon") if option == "--unknown" else frame.drop(columns="region")).to_csv(table, index=False)
    assert main("predict", out / "fit.nc", table) == 1
    assert f"{option} missing" in only_error(capsys)
    assert main("predict", out / "fit.nc", table, option, "missing") == 0
    assert len(capsys.readouterr().out.splitlines()) == 201


def test_roles_with_a_given_schema_that_stays_as_it_is(frame, table, tmp_path, no_report, capsys):
    frame.assign(w=2, known=frame["segment"].where(frame["segment"] == "lapsed")).to_csv(table, index=False)
    (schema := tmp_path / "schema.toml").write_text(SCHEMA)
    roles = ["--exclude", "Region", "segment", "--covariates", "age", "--weights", "w", "--labels", "known"]
    assert main("fit", table, "--schema", schema, "--k", "2", "--seed", "5", "--out", tmp_path, *roles, *QUICK) == 0
    assert schema.read_text() == SCHEMA
    fit = mt.load(tmp_path / "fit.nc").best
    assert (list(fit.schema), fit.seed, fit.n_observations, fit.clusters[0]) == (["spend", "visits"], 5, 400, "lapsed")
    printed = capsys.readouterr()
    assert "age (covariate)" in printed.out
    assert printed.out.endswith(f"{tmp_path / 'report.html'}\n")
    assert printed.err == ""


@pytest.mark.parametrize("word", ["NA", "#N/A", "NULL"])
def test_a_word_for_missing_gives_the_clusters_of_blank_cells(frame, tmp_path, word, no_report, capsys):
    holed = frame.mask(np.random.default_rng(0).random(frame.shape) < [0.1, 0.1, 0, 0.2, 0.2, 0.9])
    for name, marker in (("blank", ""), ("word", word)):
        holed.to_csv(table := tmp_path / f"{name}.csv", na_rep=marker, index=False)
        assert main("fit", table, "--k", "4", "--labels", "segment", "--out", tmp_path / name, *QUICK) == 0
    assert f"{word!r} was read as missing in 'region', 'segment'" in capsys.readouterr().err
    clusters = (tmp_path / "blank" / "clusters.csv").read_text()
    assert (tmp_path / "word" / "clusters.csv").read_text() == clusters
    assert main("predict", tmp_path / "blank" / "fit.nc", table, "--use-labels") == 0
    assert capsys.readouterr() == (clusters, "")


@pytest.mark.parametrize(
    ("others", "family", "warned"),
    [
        (["EU", "APAC"], '"categorical"', True),
        (["Europe", "Asia"], '{ family = "categorical", levels = ["NA", "Europe", "Asia"] }', False),
    ],
)
def test_na_can_be_a_level(frame, table, tmp_path, others, family, warned, no_report, capsys):
    frame = frame.assign(region=np.resize(["NA", *others], len(frame)))
    frame.to_csv(table, index=False)
    (schema := tmp_path / "mine.toml").write_text(SCHEMA.replace('"categorical"', family))
    assert main("fit", table, "--schema", schema, "--k", "2", "--out", tmp_path, *QUICK) == 0
    assert ("was read as a level" in capsys.readouterr().err) == warned
    fit = mt.load(tmp_path / "fit.nc").best
    assert fit.profiles().loc[("region", "NA"), "overall"] == pytest.approx(1 / 3, abs=0.01)
    (alone := frame[frame["region"] == "NA"]).to_csv(table, index=False)
    assert main("predict", tmp_path / "fit.nc", table) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(predicted.iloc[:, 1:], fit.predict_proba(alone), atol=1e-7)


def test_a_failed_report_loses_nothing(table, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(mt.Sweep, "report", lambda *_, **__: 1 / 0)
    (schema := tmp_path / "mine.toml").write_text(SCHEMA)
    (tmp_path / "report.html").write_text("of an earlier run")
    assert main("fit", table, "--schema", schema, "--k", "2", "--out", tmp_path, *QUICK) == 1
    assert not (tmp_path / "report.html").exists()
    assert "are saved, but the report failed: ZeroDivisionError" in only_error(capsys)
    assert mt.load(tmp_path / "fit.nc").best.k == 2
    assert len(pd.read_csv(tmp_path / "clusters.csv")) == 200


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_failed_save_names_its_file_and_leaves_the_earlier_run(out, table, tmp_path, monkeypatch, capsys):
    def save(_, path):
        path.write_text("half")
        raise RuntimeError("NetCDF: HDF error")

    monkeypatch.setattr(mt.Sweep, "save", save)
    folder = shutil.copytree(out, tmp_path / "out")
    assert main("fit", table, "--schema", out / "schema.toml", "--k", "2", "--out", folder, *QUICK) == 1
    assert f"{folder / 'fit.nc'}: Writing failed" in only_error(capsys)
    assert contents(folder) == contents(out)


def test_an_edited_schema_outlives_further_runs(out, frame, table, tmp_path, no_report, capsys):
    frame[["age", "visits"]].to_csv(table, index=False)
    schema = shutil.copytree(out, tmp_path / "out") / "schema.toml"
    again = ["fit", table, "--k", "2", "--out", schema.parent, *QUICK]
    assert main(*again) == 0
    assert list(mt.Schema.from_toml(schema.read_text())) == ["age", "visits"]
    assert capsys.readouterr().err == ""
    schema.write_text(edited := schema.read_text().replace("[columns]", "[columns]\nspend = 'gamma'"))
    for _ in range(2):
        assert main(*again) == 0
        assert f"pass --schema {schema}" in capsys.readouterr().err
    assert schema.read_text() == edited
    assert sorted(path.name for path in schema.parent.glob("*.toml")) == ["schema.2.toml", "schema.toml"]


def test_the_schema_file_gives_the_run_again(out, table, tmp_path, no_report):
    options = shlex.split((out / "schema.toml").read_text().splitlines()[0].partition("--schema FILE")[2])
    assert main("fit", table, "--schema", out / "schema.toml", "--out", tmp_path, *options) == 0
    np.testing.assert_allclose(*(pd.read_csv(folder / "clusters.csv") for folder in (out, tmp_path)), atol=1e-3)


def test_units_and_the_kind_of_weights(frame, table, tmp_path, no_report, capsys):
    frame.assign(w=3000, person=np.arange(len(frame)) // 2, town=np.arange(len(frame)) // 10).to_csv(table, index=False)
    (schema := tmp_path / "mine.toml").write_text(SCHEMA)
    fit = [
        "fit",
        table,
        "--schema",
        schema,
        "--k",
        "2",
        "--out",
        tmp_path,
        "--weights",
        "w",
        "--unit",
        "person",
        *QUICK,
    ]
    assert main(*fit) == 1
    assert "--weights-are sampling" in only_error(capsys)
    assert main(*fit, "--weights-are", "sampling", "--psu", "town", "--starts", "4") == 0
    assert "200 rows of 100 units (weighted)" in capsys.readouterr().out
    assert "--weights w --weights-are sampling --unit person --psu town" in (tmp_path / "schema.toml").read_text()


def test_the_usual_range_of_k_starts_at_the_number_of_known_labels(table, tmp_path, no_report, capsys):
    (schema := tmp_path / "mine.toml").write_text('[columns]\nage = "normal"')
    assert main("fit", table, "--schema", schema, "--labels", "segment", "--out", tmp_path, *QUICK) == 0
    assert mt.load(tmp_path / "fit.nc").table.index.tolist() == [4, 5, 6]
    assert "failed" not in "".join(capsys.readouterr())


def test_a_saved_sweep_takes_a_choice_names_and_outcomes_with_no_refit(out, table, tmp_path, no_fitting, capsys):
    folder = shutil.copytree(out, tmp_path / "out")
    mine = ["--k", "1", "--names", "Everyone", "--title", "Our shop", "--outcomes", "churned"]
    assert main("report", folder / "fit.nc", "--out", folder, *mine) == 1
    assert "--table" in only_error(capsys)
    assert main("report", folder / "fit.nc", "--out", folder, *mine, "--table", table) == 0
    assert {path.name for path in folder.iterdir()} == FILES
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("<h1>Our shop", "The analyst chose 1 cluster", "Everyone", "churned"))
    assert set(pd.read_csv(folder / "clusters.csv")["cluster"]) == {"Everyone"}
    saved = mt.load(folder / "fit.nc")
    assert (saved.best_k, saved.best.clusters.tolist(), saved.choose(3).best.k) == (1, ["Everyone"], 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--k", "2"], "not among [1, 3]"), (["--names", "a"], "1 names for 3"), (["--out", "x.xlsx"], "Name it 'x.csv'")],
)
def test_predict_refuses_what_it_cannot_do(out, table, options, cause, capsys):
    assert main("predict", out / "fit.nc", table, *options) == 1
    assert cause in only_error(capsys)


def test_being_terminated_is_an_interruption(capsys):
    assert run(lambda: signal.raise_signal(signal.SIGTERM)) == 130
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("k", ["0", "6-1", "two", "1-", "1,,2", "1-999999999999", "2.5"])
def test_a_bad_k_is_a_usage_error(k, capsys):
    assert main("fit", "table.csv", "--out", "out", "--k", k) == 2
    assert "must be like 3, 1-6 or 2,4" in only_error(capsys)


@pytest.mark.parametrize(
    ("schema", "causes"),
    [
        ('[columns]\nspend = "poisson"\nregion = "gamma"', ["'spend'", "'region'"]),
        ('[columns]\nage = "normel"', ["Did you mean 'normal'?"]),
        ("[columns", ["not valid TOML"]),
        (None, ["mine.toml: No such file"]),
    ],
)
def test_a_bad_schema_is_one_line(table, tmp_path, schema, causes, capsys):
    if schema:
        (tmp_path / "mine.toml").write_text(schema)
    assert main("fit", table, "--schema", tmp_path / "mine.toml", "--out", tmp_path / "out") == 1
    error = only_error(capsys)
    assert all(cause in error for cause in causes)
    assert not (tmp_path / "out").exists()


def test_an_unusable_out_is_refused_before_fitting(table, tmp_path, no_fitting, capsys):
    (tmp_path / "taken" / "fit.nc").mkdir(parents=True)
    for folder in (table, table / "below", tmp_path / "taken"):
        assert main("fit", table, "--out", folder) == 1
        assert "Cannot write" in only_error(capsys)


def test_inputs_are_never_overwritten(out, table, tmp_path, no_fitting, capsys):
    table = table.rename(tmp_path / "clusters.csv")
    for arguments in (
        ["fit", table, "--out", tmp_path],
        ["fit", table, "--out", tmp_path / "absent" / ".."],
        ["predict", out / "fit.nc", table, "--out", table],
        ["predict", out / "fit.nc", table, "--out", out / "fit.nc"],
    ):
        assert main(*arguments) == 1
        assert "would overwrite an input" in only_error(capsys)


def test_swapped_arguments(out, table, capsys):
    assert main("predict", table, out / "fit.nc") == 1
    assert "is not a mixtab file" in only_error(capsys)


def test_warnings_and_interruptions_are_plain_lines(capsys):
    def command():
        warnings.warn("Two\nlines \x1b[2J", mt.ConvergenceWarning, stacklevel=1)
        raise KeyboardInterrupt

    assert run(command) == 130
    assert capsys.readouterr().err == "mixtab: warning: Two lines \\x1b[2J\nmixtab: error: Interrupted.\n"


def test_a_closed_pipe(monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run(lambda: print("rows")) == 141
    assert "closed" in only_error(capsys)


def test_a_messy_file_gives_the_clean_files_clusters_or_the_cause(data_dir, tmp_path, no_report, capsys):
    (schema := tmp_path / "mine.toml").write_text('[columns]\nIncome = "gamma"\nMarital_Status = "categorical"')

    def fit(name):
        return main("fit", data_dir / name, "--schema", schema, "--k", "2", "--out", tmp_path / name, *QUICK)

    assert fit("messy/whole_line_quoted_tabs.csv") == 1
    assert "inside one pair of quotes" in only_error(capsys)
    names = ("customers.tsv", "messy/tabs_space_padded.csv")
    assert list(map(fit, names)) == [0, 0]
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / name / "clusters.csv") for name in names))


def test_help_does_not_load_the_engine(capsys):
    command = [sys.executable, "-X", "importtime", "-m", "mixtab", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--schema FILE" in done.stdout
    assert "numpy" not in done.stderr
    assert main("--version") == 0
    assert capsys.readouterr().out == f"mixtab {mt.__version__}\n"
