"""given=, slopes=, shared= and unit=, against SciPy, PyMC's own graph and published maxima."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_matches_pymc, compiled, fit
from oracles import CASES, table_for
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax
from sklearn.feature_selection import mutual_info_classif

import mixtab as mt

OF_ONE_COLUMN = [name for name, case in CASES.items() if len(case.columns) == 1]
ON_LOGIT = ("beta", "binomial", "bernoulli")
ON_IDENTITY = ("normal", "student_t", "lognormal", "hurdle_lognormal", "ordinal")


def at_random_point(mixture, frame, **roles):
    """The parameters there, and each row's log-likelihood as a function of a table."""
    model, evaluator = compiled(mixture, frame, **roles)
    point = np.random.default_rng(0).normal(size=model.size) * 0.4
    return {name: value[0] for name, value in model.constrain(point[None]).items()}, evaluator.log_likelihood(point)


@pytest.mark.parametrize("slopes", ["shared", "each"])
@pytest.mark.parametrize("name", OF_ONE_COLUMN)
def test_a_regression_has_scipys_density(name, slopes):
    case = CASES[name]
    frame, _ = table_for(case, 40, seed=1, missing=0)
    values, found = at_random_point(mt.Mixture({"x": case.family.with_options(given="guide", slopes=slopes)}, 2), frame)
    location = next(key for key in ("mu", "p", "beta", "scale") if key in case.truth[0])
    scores = np.zeros((len(frame), 2))
    for (row, cluster), _ in np.ndenumerate(scores):
        own = {key: values[f"x_{key}"][... if key == "cutpoints" else cluster] for key in case.truth[0]}
        shift = values["x_slope"][cluster if slopes == "each" else ...] * (frame.guide[row] - frame.guide.mean())
        if name == "categorical":
            own["p"] = softmax(np.log(own["p"]) + np.r_[0, shift])
        elif name in ON_LOGIT:
            own[location] = expit(logit(own[location]) + shift[0])
        else:
            own[location] = own[location] + shift[0] if name in ON_IDENTITY else own[location] * np.exp(shift[0])
        scores[row, cluster] = case.log_density(frame[row : row + 1], **own)[0]
    assert found == pytest.approx(logsumexp(scores + np.log(values["share"]), axis=1).sum(), rel=1e-9)


@pytest.fixture(scope="module")
def chain():
    """A column of each kind, each depending on earlier ones within two clusters."""
    rng = np.random.default_rng(0)
    z = rng.random(1500) < 0.4
    kind = rng.binomial(2, 0.3 + 0.3 * z)
    size = rng.normal(4 * z + 0.8 * (kind == 2), 1)
    count = rng.poisson(np.exp(0.3 + 0.4 * (size - 4 * z) + 0.6 * z))
    flag = rng.random(1500) < expit(-1 + 1.2 * np.log1p(count) - (kind == 1))
    weight = rng.normal(1.5 * size - 10 * z + flag, 0.8)
    frame = pd.DataFrame({"kind": kind, "size": size, "count": count, "flag": 1 * flag, "weight": weight})
    schema = {
        "kind": "categorical",
        "size": mt.Normal(given=["kind"]),
        "count": mt.Poisson(given=["size"]),
        "flag": mt.Bernoulli(given=["count", "kind"]),
        "weight": mt.Normal(given=["size", "flag"]),
    }
    return frame, schema, z


@pytest.fixture(scope="module")
def gappy(chain):
    return chain[0].mask(np.random.default_rng(1).random(chain[0].shape) < 0.1)


@pytest.fixture(scope="module")
def chain_fit(chain, gappy):
    return fit(chain[1], gappy, 2, method="em")


def test_pymc_has_the_same_density_with_missing_parents(chain, gappy):
    assert_matches_pymc(mt.Mixture(chain[1], 2), gappy[:80])


@pytest.mark.parametrize(
    ("column", "grid", "tolerance"),
    [
        ("kind", range(3), 1e-8),
        ("flag", range(2), 1e-8),
        ("count", range(25), 1e-3),
        ("size", np.arange(-6, 12, 0.1), 0.03),
    ],
)
def test_a_missing_parent_is_summed_out(chain, chain_fit, column, grid, tolerance):
    rows = chain[0][:30]
    filled = pd.concat([rows.assign(**{column: value}) for value in grid])
    summed = logsumexp(chain_fit.score_samples(filled).to_numpy().reshape(len(grid), -1), axis=0)
    expected = summed + np.log(grid[1] - grid[0])
    np.testing.assert_allclose(chain_fit.score_samples(rows.assign(**{column: np.nan})), expected, atol=tolerance)


def test_slopes_are_recovered_despite_missing_parents(chain_fit):
    slopes = chain_fit.summary().query("parameter == 'slope'").set_index(["column", "level"])["mean"]
    assert slopes["weight", "size"] == pytest.approx(1.5, abs=0.06)
    assert slopes["count", "size"] == pytest.approx(0.4, abs=0.06)
    assert slopes["flag", "log1p(count)"] == pytest.approx(1.2, abs=0.35)


def test_a_profile_is_the_plain_mean_in_the_cluster(chain_fit):
    simulated = chain_fit.simulate(200_000, seed=1, clusters=True).groupby("cluster").mean()
    for column in ("size", "count", "flag", "weight"):
        np.testing.assert_allclose(chain_fit.profiles().loc[column].iloc[0, :2], simulated[column], atol=0.03)


def test_checks_and_importance_allow_for_the_dependence(chain, gappy, chain_fit):
    assert chain_fit.check().flagged_pairs.empty
    independent = fit({name: mt.Schema(chain[1])[name].bare() for name in chain[1]}, gappy, 2, method="em")
    assert len(independent.check().flagged_pairs) >= 3
    for column in ("size", "count", "weight"):
        information = mutual_info_classif(chain[0][[column]], chain[2], random_state=0)[0] / stats.entropy([0.6, 0.4])
        assert chain_fit.importance()[column] == pytest.approx(information, abs=0.05)


def test_imputation_uses_parents_and_children(chain, gappy, chain_fit):
    gaps = gappy["size"].isna() & gappy["weight"].notna()
    errors = [
        (table["size"] - chain[0]["size"])[gaps] for table in (chain_fit.impute(), *chain_fit.impute(n=3, seed=1))
    ]
    # Given its child, the parent is known to within about 0.47; given the cluster alone, to 1.
    assert errors[0].abs().median() < 0.4
    assert 0.33 < pd.concat(errors[1:]).abs().median() < 0.6
    assert not chain_fit.impute().isna().any(axis=None)


def test_a_chain_of_normals_with_gaps_is_a_multivariate_normal():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.multivariate_normal([0, 5, -3], [[1, 0.8, 0.5], [0.8, 2, 1], [0.5, 1, 3]], 200), columns=list("abc")
    )
    frame = frame.mask(rng.integers(6, size=(200, 1)) == np.arange(3))
    chained = fit({"a": "normal", "b": mt.Normal(given="a"), "c": mt.Normal(given=["a", "b"])}, frame, 1, method="em")
    block = fit({"x": mt.MvNormal(columns=["a", "b", "c"])}, frame, 1, method="em")
    assert chained.max_log_likelihood == pytest.approx(block.max_log_likelihood, abs=1e-3)


def test_a_unit_has_one_cluster():
    rng = np.random.default_rng(0)
    person = rng.integers(40, size=150)
    frame = pd.DataFrame(
        {"person": person, "x": rng.normal(2.0 * (person % 2)), "n": rng.poisson(3, 150), "age": person}
    )
    mixture = mt.Mixture({"x": "normal", "n": mt.NegativeBinomial(given="x")}, 2, covariates="age")
    assert_matches_pymc(mixture, frame, unit="person")
    values, found = at_random_point(mt.Mixture({"x": "normal"}, 2), frame, unit="person")
    by_row = pd.DataFrame(stats.norm.logpdf(frame[["x"]], values["x_mu"], values["x_sigma"]))
    assert found == pytest.approx(logsumexp(by_row.groupby(person).sum() + np.log(values["share"]), axis=1).sum())
    fitted = fit({"x": "normal"}, frame, 2, method="advi", unit="person")
    assert fitted.n_observations == frame.person.nunique()
    assert fitted.predict().groupby(person).nunique().max() == 1
    assert fitted.predict(frame[::-1]).sort_index().equals(fitted.predict())
    assert fitted.simulate(50, seed=1, clusters=True).groupby("person")["cluster"].nunique().max() == 1
    assert fitted.waic().elpd == pytest.approx(fitted.score_samples().groupby(person).first().sum(), abs=8)
    assert fitted.check().flagged_columns.empty


IRIS = ["Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width"]
SHARED = ["sigma", "partial_corr"]


@pytest.mark.parametrize(
    ("file", "schema", "k", "roles", "maximum", "n_parameters"),
    [
        ("npreg", {"yp": mt.Poisson(given="x", slopes="each")}, 2, {}, -440.6403, 5),
        ("betablocker", {"Deaths": mt.Binomial("Total", given="Treatment")}, 3, {"unit": "Center"}, -159.3605, 6),
        ("kinds/iris", dict.fromkeys(IRIS, mt.Normal(shared="sigma")), 3, {}, -361.4255, 18),
        ("kinds/iris", {"x": mt.MvNormal(IRIS, shared=SHARED)}, 3, {}, -256.354, 24),
        ("kinds/iris", {n: mt.Normal(given=IRIS[:i], shared="sigma") for i, n in enumerate(IRIS)}, 3, {}, -256.354, 24),
        ("faithful", {"x": mt.MvNormal(["eruptions", "waiting"], shared=SHARED)}, 3, {}, -1126.316, 11),
    ],
)
def test_published_maxima(data_dir, file, schema, k, roles, maximum, n_parameters):
    found = fit(schema, pd.read_csv(data_dir / f"{file}.csv"), k, method="em", **roles)
    assert (found.max_log_likelihood, found.n_parameters) == pytest.approx((maximum, n_parameters), abs=0.02)


def test_a_pair_with_its_own_slopes_is_one_categorical(data_dir):
    frame = pd.read_csv(data_dir / "dentistry.csv")
    first, *_, last = items = [name for name in frame if name != "freq"]
    schema = mt.Schema(dict.fromkeys(items, "bernoulli"))
    joined = fit(schema | {last: mt.Bernoulli(given=first, slopes="each")}, frame, 2, method="em", weights="freq")
    paired = frame.assign(pair=2 * frame[first] + frame[last])
    one = fit(schema.drop(first, last) | {"pair": "categorical"}, paired, 2, method="em", weights="freq")
    assert (joined.max_log_likelihood, joined.n_parameters) == pytest.approx((one.max_log_likelihood, 13), abs=0.01)


@pytest.mark.parametrize("family", [mt.Ordinal(shared=True), mt.Categorical(shared=True), mt.Poisson(shared="mu")])
def test_a_shared_column_does_not_separate_clusters(chain, family):
    mixture = mt.Mixture({"size": "normal", "kind": family}, 2)
    assert_matches_pymc(mixture, chain[0][:60])
    found = fit(mixture.schema, chain[0][:300], 2, method="advi")
    np.testing.assert_allclose(found.predict_proba(chain[0][:9].assign(kind=0)), found.predict_proba()[:9], atol=1e-9)
    assert found.importance()["kind"] == pytest.approx(0, abs=1e-9)


def test_options_survive_every_form_of_a_schema():
    schema = mt.Schema({"a": "gamma", "b": mt.Normal(given=["a"], slopes="each", shared=["sigma"])}, related="auto")
    for copy in (mt.Schema.from_toml(schema.to_toml()), eval(schema.to_code()), (schema | {"c": "normal"}).drop("c")):
        assert copy == schema and copy.related == "auto"
    assert schema.drop("a")["b"] == mt.Normal(shared=["sigma"])


def test_a_circle_is_refused(chain):
    with pytest.raises(mt.SchemaError, match="circle.*'size'"):
        fit({"size": mt.Normal(given="weight"), "weight": mt.Normal(given="size")}, chain[0], 2)
