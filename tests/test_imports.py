import subprocess
import sys

SLOW_TO_IMPORT = ["pymc", "arviz", "arviz_stats", "nutpie", "scipy.stats", "sklearn", "matplotlib", "dask"]
PROGRAM = """
import sys
import mixtab
print(mixtab.load(sys.argv[1]).predict({"age": 30}, absent="missing").item(), *sys.modules)
"""


def test_a_saved_model_predicts_without_the_slow_imports(shop_fit, tmp_path):
    shop_fit.save(path := tmp_path / "model.nc", data=False)
    cluster, *modules = subprocess.check_output([sys.executable, "-c", PROGRAM, path], text=True).split()
    assert int(cluster) == shop_fit.predict({"age": 30}, absent="missing").item()
    assert [name for name in SLOW_TO_IMPORT if name in modules] == []
