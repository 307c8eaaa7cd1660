import pickle

import pandas as pd
import pytest
from helpers import sweep as quiet_sweep

import mixtab as mt


@pytest.fixture(scope="module")
def sweep(shop):
    return quiet_sweep(shop[1], shop[0], range(1, 6), method="em")


def test_a_choice_and_names_carry_through_and_leave_the_original(sweep, tmp_path):
    mine = sweep.choose(3).rename({0: "Families"})
    mine.save(tmp_path / "mine.nc")
    for each in (mine, mt.load(tmp_path / "mine.nc"), pickle.loads(pickle.dumps(mine))):
        assert (each.best_k, each.settled, each.idata["comparison"].attrs["best_k"]) == (3, False, 3)
        assert each.reason.startswith("The analyst chose K=3, where mixtab suggests K=4.")
        assert "Families" in set(each.best.predict()) and each[3] is each.best
        assert "chosen by the analyst" in repr(each) and "Families" in each._repr_html_()
        assert each.choose(4).settled and each.choose(4)[3].clusters[0] == "Families"
        assert [each[k].colours for k in each] == [sweep[k].colours for k in sweep]
    assert (sweep.best_k, sweep.settled, sweep[3].clusters.tolist()) == (4, True, [0, 1, 2])
    assert "analyst" not in repr(sweep.rename({0: "Families"}))


@pytest.mark.parametrize(("k", "message"), [(9, "not among"), ("3", "k='3'"), (0, "k=0")])
def test_only_a_fitted_k_can_be_chosen(sweep, k, message):
    with pytest.raises(mt.SchemaError, match=message):
        sweep.choose(k)


def test_a_cluster_keeps_its_colour_as_k_grows(sweep):
    renumbered = 0
    for k in range(2, 5):
        heirs = pd.crosstab(sweep[k].predict(), sweep[k + 1].predict(), normalize="index")
        for parent, heir in heirs.idxmax(axis=1)[heirs.max(axis=1) > 0.6].items():
            assert sweep[k].colours[parent] == sweep[k + 1].colours[heir]
            renumbered += parent != heir
        assert len(set(sweep[k + 1].colours)) == k + 1
    assert renumbered
