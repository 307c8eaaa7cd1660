import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtab.distributed import sample
from mixtab.distributed.passes import sharing_passes


@settings(max_examples=8)
@given(st.integers(0, 1_000), st.integers(1, 12))
def test_the_sample_is_bounded_and_has_every_level_and_extreme(seed, partitions):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=3_000), "label": rng.geometric(0.4, 3_000).astype(str)})
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(sample, "SAMPLE_ROWS", 200)
        drawn = sample.Sample.draw(dd.from_pandas(frame, npartitions=partitions), (), None)
    assert drawn.n_rows == 3_000 and drawn.is_random.sum() == 200 and len(drawn.frame) < 300
    assert set(drawn.frame["label"]) == set(frame["label"]) and drawn.frame.index.is_monotonic_increasing
    assert {frame["x"].min(), frame["x"].max()} <= set(drawn.frame["x"])
    assert np.average(drawn.frame.index, weights=drawn.weights) == pytest.approx(1_500, abs=250)


def test_tasks_share_passes_and_get_their_own_answers():
    passes = []

    def squares(questions):
        passes.append(questions)
        return [question**2 for question in questions]

    assert sharing_passes([lambda ask: ask(ask(2)), lambda ask: 0, lambda ask: ask(3)], squares) == [16, 0, 9]
    assert passes == [[2, 3], [4]]


def test_a_failed_pass_reaches_the_caller_and_ends_the_tasks():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        sharing_passes([lambda ask: ask(1)] * 2, lambda _: 1 / 0)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
