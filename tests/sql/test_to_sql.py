"""The SQL against `predict_proba`. Under EM both use one estimate, so they must agree to many digits."""

import numpy as np
import pandas as pd
import pytest
import sqlglot
from helpers import fit
from oracles import CASES

import mixtab as mt
from mixtab.families.base import FAMILIES
from mixtab.sql import scores


def blanked(frame, share=0.15):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def assert_agrees(scored, found, frame, atol=1e-5, **options):
    result, expected = scored(found, frame, **options), found.predict_proba(frame, **options)
    assert list(result) == ["cluster", *(f"probability_{name}" for name in found.clusters)]
    np.testing.assert_allclose(result.iloc[:, 1:], expected, atol=atol)
    assert (expected.max(axis=1) < 0.9).sum() > 5, "rows that are sure of their cluster would hide an error"
    clear = (expected.max(axis=1) > 0.51).to_numpy()
    assert list(map(str, result.cluster[clear])) == list(map(str, expected.idxmax(axis=1)[clear]))


@pytest.fixture(scope="module")
def every_family():
    rng, columns, schema = np.random.default_rng(0), {}, {}
    clusters = rng.integers(2, size=200)
    for name, case in CASES.items():
        drawn = case.draw(np.where(rng.random(200) < 0.6, clusters, 1 - clusters), rng)
        names = [f"{name} {column}" for column in drawn] if len(case.columns) > 1 else [name]
        columns |= dict(zip(names, drawn.to_numpy().T, strict=True))
        schema[name] = case.family.with_options(columns=names) if len(names) > 1 else case.family
    frame = pd.DataFrame(columns)
    shares = rng.dirichlet([3, 4, 5], 200)
    frame[["food", "rent", "other"]], schema["budget"] = shares, mt.Composition(["food", "rent", "other"])
    return fit(schema, blanked(frame), 2, method="em", starts=2), frame


def test_every_family(scored, every_family):
    found, frame = every_family
    built_in = {name for name, cls in FAMILIES.items() if cls.__module__.startswith("mixtab.")}
    assert built_in - {family.name for family in found.schema.values()} == {"one_hot", "answer", "answers"}
    assert_agrees(scored, found, blanked(frame, 0.7))


@pytest.fixture(scope="module")
def dependent():
    rng = np.random.default_rng(0)
    z, trait = rng.random(300) < 0.4, rng.normal(size=300)
    frame = pd.DataFrame({"x": 1e6 + rng.normal(2 * z + trait), "week": rng.integers(3, size=300)})
    frame["kind"] = np.array(["it's", 'a "b"', "É"])[rng.binomial(2, 1 / (1 + np.exp(-trait - z)))]
    frame["n"], frame["cost"] = rng.poisson(np.exp(trait / 2 + z / 2)), rng.gamma(4, np.exp(trait / 2 + z)).clip(0, 20)
    frame["score"], frame["flag"] = rng.normal(trait + z).clip(-1, 2), rng.logistic(trait + z) > 0
    frame["grade"], frame["shop"] = rng.binomial(3, 0.3 + 0.3 * z) * 10, rng.choice(["a", "b"], 300)
    schema = {
        "x": "normal",
        "kind": mt.Categorical(given=["x"]),
        "n": mt.NegativeBinomial(given=["x", "week"], slopes="each"),
        "cost": mt.Gamma(given=["kind", "n"], censored=(None, 20), shared=["alpha"]),
        "score": mt.Normal(given=["x", "cost"], censored=(-1, 2)),
        "flag": mt.Bernoulli(given=["kind"]),
        "grade": mt.Ordinal(given=["flag"]),
    }
    return fit(schema, frame, 2, covariates=["shop"], method="em", starts=2).rename({0: "it's big"}), frame


def test_dependence_with_missing_parents(scored, dependent):
    found, frame = dependent
    assert_agrees(scored, found, blanked(frame).astype({"flag": "boolean"}), atol=2e-3)


@pytest.mark.parametrize("scored", ["sqlite"], indirect=True)
def test_parents_beyond_the_budget_are_approximated_closely(scored, dependent, monkeypatch):
    monkeypatch.setattr(scores, "_EXACT_DENSITIES", 0)
    found, frame = dependent[0], blanked(dependent[1]).astype({"flag": "boolean"})
    assert np.abs(scored(found, frame).iloc[:, 1] - found.predict_proba(frame).iloc[:, 0]).mean() < 0.005


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    z = np.repeat(rng.random(100) < 0.4, 2)
    frame = pd.DataFrame({"person": np.repeat(np.arange(100), 2), "age": np.repeat(rng.normal(40, 9, 100), 2)})
    frame["car"], frame["miles"] = rng.choice(["yes", "no"], 200), rng.poisson(5 + 2 * z)
    frame["ways"] = [rng.choice(["bus", "Bus; tram", "tram;on foot"], p=[0.2 + i / 3, 0.5 - i / 3, 0.3]) for i in z]
    frame[["is_a", "is_b"]] = np.eye(3, dtype=int)[rng.binomial(2, 0.4 + 0.2 * z)][:, 1:]
    frame["level"] = rng.normal(3 + z, 0.5).round()
    frame.loc[3, "level"], frame.loc[::7, "miles"] = 1e7, 999
    schema = {
        "car": "bernoulli",
        "miles": mt.Poisson(missing=[999], missing_when=("car", "no")),
        "ways": mt.Answers(["bus", "tram", "on foot"]),
        "is": mt.OneHot(["is_a", "is_b"], rest="c"),
        "level": "normal",
    }
    found = fit(schema, frame, 2, covariates=["age"], unit="person", method="em", starts=2)
    return found, frame.assign(age=frame.age.mask(frame.index % 4 == 0)).sample(frac=1, random_state=0)


def test_cells_are_read_as_predict_reads_them_and_units_stay_together(scored, survey):
    assert_agrees(scored, *survey)


def test_a_row_that_predict_refuses_gets_no_cluster(scored, survey):
    found, frame = survey[0], survey[1][:4].assign(person=list("pqrs"), car=["bike", "yes", " YES ", None], miles=3)
    frame.iloc[1, frame.columns.get_loc("miles")] = -1
    assert scored(found, frame).isna().all(axis=1).tolist() == [True, True, False, False]
    assert_agrees(scored, found, survey[1].assign(car="bike"), unknown="missing")


@pytest.fixture(scope="module", params=["customers.tsv", "adult.csv.gz"])
def real(request, data_dir, tmp_path_factory):
    frame = mt.read(data_dir / request.param)
    column = next(name for name in frame if name.lower() == "education")
    frame = frame.replace({column: {frame[column][0]: 'a "Bachelor\'s"'}}).rename(columns={column: 'one\'s "school"'})
    schema = mt.Schema.infer(frame[:3000], related=False)
    child, parent = ("MntWines", "Income") if "Income" in frame else ("sex", "occupation")  # which some rows lack
    schema |= {child: schema[child].with_options(given=[parent])}
    found = fit(schema, frame[:3000], 3, method="advi", draws=200, starts=2)
    found.save(path := tmp_path_factory.mktemp("real") / "model.nc", data=False)
    return mt.load(path), frame[:3000], found.predict()


def test_real_tables(scored, real):
    small, frame, expected = real
    assert (scored(small, frame).cluster == expected).mean() >= 0.99


def test_other_dialects_and_bad_arguments(survey):
    for dialect in ("bigquery", "tsql"):
        parsed = sqlglot.parse_one(survey[0].to_sql("shop.people", dialect=dialect), dialect)
        assert parsed.named_selects == ["cluster", "probability_0", "probability_1"]
    assert 'FROM "a.b"."c" t' in survey[0].to_sql('"a.b".c')
    with pytest.raises(mt.SchemaError, match="postgres"):
        survey[0].to_sql("people", dialect="postgress")
