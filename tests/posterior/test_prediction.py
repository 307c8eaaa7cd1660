import dask.dataframe as dd
import numpy as np
import pandas as pd
from helpers import fit


def test_labels_in_a_table_are_used_only_on_request(shop):
    frame = shop[0].assign(known=shop[0]["segment"].where(shop[0].index < 80))
    found = fit(shop[1], frame, 4, labels="known", method="em")
    wrong = frame.assign(known="lapsed")
    for result in (found.predict_proba, found.score_samples):
        np.testing.assert_array_equal(result(wrong), result(frame.drop(columns="known")))
    assert set(found.predict(wrong, use_labels=True)) == {"lapsed"}
    assert found.predict(frame.assign(known="never seen")).equals(found.predict(wrong))


def test_lazy_probabilities_go_to_parquet(shop, shop_fit, tmp_path):
    lazy, expected = shop_fit.predict_proba(dd.from_pandas(shop[0], 2)), shop_fit.predict_proba(shop[0])
    lazy.to_parquet(tmp_path)
    written = pd.read_parquet(tmp_path)
    assert list(written) == ["0", "1", "2", "3"] and list(lazy.columns) == [0, 1, 2, 3]
    np.testing.assert_allclose(written, expected)
