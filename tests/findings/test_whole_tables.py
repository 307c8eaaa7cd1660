"""Tables as surveys and databases have them, from the raw frame to the clusters and back."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit
from planted import N, Z, base
from sklearn.metrics import adjusted_rand_score

import mixtab as mt

rng = np.random.default_rng(2)
MODES = ["bus", "car", "tram"]
SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


@pytest.fixture(scope="module")
def export():
    frame = base()
    has_car, region = rng.random(N) < 0.6, rng.choice(["east", "north", "south", "west"], N)
    shares = np.array([rng.dirichlet([[8, 4, 2], [3, 4, 7]][z]) for z in Z])
    return pd.concat(
        [
            frame.assign(
                SEQN=rng.choice(10**6, N, replace=False),
                b=frame["b"].mask(rng.random(N) < 0.06, 999),
                a_inches=frame["a"] / 2.54,
                has_car=np.where(has_car, "yes", "no"),
                make=np.where(has_car, rng.choice(["Fiat", "Ford", "Kia"], N), "not applicable"),
                travel=[";".join(rng.permutation(MODES)[: rng.integers(1, 4)]) for _ in Z],
                member=np.where(rng.random(N) < 0.3, "x", None),
                kids=rng.choice(["0", "1", "2", "3+"], N),
                trust=rng.choice([*SCALE, "Don't know"], N),
                score=np.minimum(rng.normal(80 + 10 * Z, 15), 100).round(),
            ),
            pd.get_dummies(pd.Series(region), prefix="region", drop_first=True, dtype=int),
            pd.DataFrame(100 * shares, columns=["spend_food", "spend_rent", "spend_other"]).round(),
        ],
        axis=1,
    )


@pytest.fixture(scope="module")
def fitted(export):
    return fit(mt.Schema.infer(export, related=False), export, 2, method="em")


def test_every_finding_is_in_the_schema_with_its_reason(fitted):
    schema = fitted.schema
    assert set(schema.skipped) == {"SEQN", "a_inches"}
    assert schema["b"] == mt.Normal(missing=[999])
    assert schema["make"] == mt.Categorical(missing=["not applicable"], missing_when=["has_car", "no"])
    assert [name for name in schema if "travel" in name] == [f"travel: {mode}" for mode in MODES]
    assert schema["member"] == mt.Bernoulli(levels=["", "x"])
    assert schema["kids"] == mt.Ordinal(levels=["0", "1", "2", "3+"])
    assert schema["trust"] == mt.Ordinal(levels=SCALE, missing=["Don't know"])
    assert schema["score"] == mt.Normal(censored=(None, 100))
    assert schema["region"] == mt.OneHot(["region_north", "region_south", "region_west"], rest="(none)")
    assert schema["spend"] == mt.Composition(["spend_food", "spend_other", "spend_rent"], total=100)
    for name, word in {"b": "999", "make": "has_car", "score": "ceiling", "region": "region_north"}.items():
        assert word in schema.reasons[name]


def test_the_clusters_are_those_of_the_clean_table(fitted, export):
    best = mt.sweep(fitted.schema, export, range(1, 5), method="em", seed=1, progress=False).best
    assert best.k == 2 and adjusted_rand_score(Z, best.predict()) > 0.9


def test_findings_survive_editing_toml_code_and_saving(fitted, export, tmp_path):
    schema = fitted.schema
    assert mt.Schema.from_toml(schema.to_toml()) == schema == eval(schema.to_code())
    assert (schema | {"c": "normal"}).drop("c") == schema.drop("c")
    fitted.save(tmp_path / "fit.nc")
    loaded = mt.load(tmp_path / "fit.nc")
    for table in (export, export.iloc[::7]):
        np.testing.assert_allclose(loaded.predict_proba(table), fitted.predict_proba().loc[table.index], atol=1e-9)


def test_findings_can_be_overridden(fitted):
    schema = fitted.schema | {"b": "student_t", "travel": "categorical", "region_west": "bernoulli"}
    assert schema["b"] == mt.StudentT() and "b" not in schema.reasons
    assert [name for name in schema if "travel" in name] == ["travel"]
    assert {name for name in schema if "region" in name} == {"region_north", "region_south", "region_west"}
    assert not [name for name in fitted.schema.drop("travel") if "travel" in name]


def test_auto_reads_the_same_cells(fitted, export):
    prepared = mt.Mixture("auto", 2).prepare(export)
    assert prepared.model.encoding == fitted.posterior.model.encoding
    for name, values in prepared.data.table.values.items():
        np.testing.assert_array_equal(values, fitted.posterior.data.table.values[name])


def test_simulated_rows_have_the_tables_own_shape(fitted, export):
    new = fitted.simulate(500, seed=1)
    assert set(new) == set(export) - set(fitted.schema.skipped)
    assert new["score"].max() == 100 and set(new.filter(like="region").sum(axis=1)) == {0, 1}
    assert new["make"].isna().equals(new["has_car"] == "no")
    np.testing.assert_allclose(new.filter(like="spend").sum(axis=1), 100, atol=1.5)
    assert set(new["travel"].str.split(";").explode()) <= {*MODES, "(none)"}
    assert np.isfinite(fitted.score_samples(new)).all()


def test_imputing_fills_codes_and_gaps_but_no_question_that_was_not_put(fitted, export):
    regions = list(export.filter(like="region"))
    gappy = export.astype(dict.fromkeys(regions, float))
    gappy.loc[:9, ["travel", "spend_food", *regions]] = np.nan
    filled = fitted.impute(gappy)
    assert filled["b"].between(4, 15).all() and set(filled["trust"]) == set(SCALE)
    assert filled["make"].equals(export["make"]) and filled["member"].equals(export["member"])
    assert filled[["travel", *regions]].notna().all(axis=None) and filled["travel"][10:].equals(export["travel"][10:])
    np.testing.assert_allclose(filled["spend_food"], export["spend_food"], atol=1.01)


def test_the_results_can_be_shown(fitted):
    assert "travel: bus" in fitted.profiles().to_string()
    assert "score" in fitted.check(advice=False).columns.to_string()


def test_a_repeating_id_points_to_unit():
    with pytest.warns(UserWarning, match="unit='subject'"):
        assert "subject" in mt.Mixture("auto", 2).prepare(base(subject=np.arange(N) // 10 * 3)).schema.skipped


def test_an_ordered_dtype_competes_with_categorical():
    def column(by_cluster):
        codes = [rng.choice(4, p=by_cluster[z]) for z in Z]
        return pd.Categorical.from_codes(codes, ["pine", "oak", "elm", "ash"], ordered=True)

    nominal = column([[0.45, 0.05, 0.05, 0.45], [0.05, 0.45, 0.45, 0.05]])
    schema = mt.Schema.infer(base(tree=nominal, rank=column([[0.5, 0.3, 0.15, 0.05], [0.05, 0.15, 0.3, 0.5]])))
    assert (schema["tree"].name, schema["rank"].name) == ("categorical", "ordinal")


def test_like_items_share_a_family_and_measurements_are_not_counts():
    items = {f"E{j}": np.clip(rng.normal(3 + Z * j / 3, 1 + Z * (j == 2) / 2).round(), 1, 6) for j in range(1, 6)}
    taught = np.where(rng.random(N) < 0.04, 0, np.clip(rng.normal(12, 3, N).round(), 1, 20))
    schema = mt.Schema.infer(base(**items, taught=taught, bulk=25 * rng.normal(150 + 40 * Z, 15).round()))
    assert {schema[name].name for name in items} == {"ordinal"}
    assert (schema["taught"].kind, schema["bulk"].name) == ("continuous", "normal")


def test_codes_are_missing_in_covariates_and_outcomes_too(fitted, export):
    age = np.where(np.arange(N) % 15, rng.normal(45, 10, N).round(), 999)
    with pytest.warns(UserWarning, match="'age', 999 was read as missing"):
        prepared = mt.Mixture("auto", 2, covariates=["age"]).prepare(base(age=age))
    np.testing.assert_array_equal(prepared.data.rows().inputs["age"], np.where(age == 999, np.nan, age))
    with pytest.warns(UserWarning, match="'age', 999 was read as missing"):
        means = fitted.describe(export.assign(age=age), ["age", "b"]).set_index("column")["mean"]
    assert means["age"].between(43, 47).all() and means["b"].between(7, 11).all()
