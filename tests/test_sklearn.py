import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixtab.sklearn import MixtureClusterer

pytestmark = pytest.mark.filterwarnings("ignore::mixtab.ConvergenceWarning")


@parametrize_with_checks([MixtureClusterer(method="em")])
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_search_on_a_mixed_table_with_a_level_that_one_fold_lacks(shop):
    frame, schema = shop
    frame = frame.assign(region=frame["region"].astype(str).mask(frame.index == 0, "abroad"))
    pipeline = make_pipeline(MixtureClusterer(schema, method="em", random_state=0))
    search = GridSearchCV(pipeline, {"mixtureclusterer__k": [1, 4]}, cv=2, error_score="raise").fit(frame)
    assert search.best_params_ == {"mixtureclusterer__k": 4}
    assert adjusted_rand_score(frame["segment"], search.predict(frame)) > 0.7


def test_a_range_of_k_and_probabilities_as_features(shop):
    frame, schema = shop
    clusterer = MixtureClusterer(schema, range(3, 6), "em", random_state=0).set_output(transform="pandas")
    assert (
        make_pipeline(clusterer, LogisticRegression()).fit(frame, frame["segment"]).score(frame, frame["segment"]) > 0.8
    )
    assert clusterer.k_ == clusterer.sweep_.best_k == clusterer.transform(frame).shape[1] == 4
    np.testing.assert_array_equal(clusterer.labels_, clusterer.fit_.predict())
