import subprocess
import sys
from pathlib import Path

import pytest

from mixtab.writing import replace_together, replacing


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_next_write_clears_what_a_killed_one_left_but_not_a_live_ones_draft(tmp_path):
    script = "import os, sys\nfrom mixtab.writing import replacing\nwith replacing(sys.argv[1]) as draft:\n"
    (target := tmp_path / "fit.nc").write_text("earlier")
    subprocess.run([sys.executable, "-c", script + " draft.write_text('half'); os._exit(1)", target], check=False)
    assert target.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
    with replacing(target) as first:
        first.write_text("first")
        with replacing(tmp_path / "other") as second:
            second.write_text("second")
    assert texts(tmp_path) == {"fit.nc": "first", "other": "second"}


@pytest.mark.parametrize("stop_at", range(3))
def test_files_come_from_one_run_wherever_it_stops(tmp_path, monkeypatch, stop_at):
    paths, replace, steps = [tmp_path / name for name in "abc"], Path.replace, iter(range(3))
    replace_together(dict.fromkeys(paths, lambda path: path.write_text("old")))
    monkeypatch.setattr(Path, "replace", lambda *pair: sys.exit() if next(steps) == stop_at else replace(*pair))
    with pytest.raises(SystemExit):
        replace_together(dict.fromkeys(paths, lambda path: path.write_text("new")))
    assert "a" in texts(tmp_path) and len(set(texts(tmp_path).values())) == 1


def test_an_error_names_the_file_and_keeps_its_kind(tmp_path):
    with (
        pytest.raises(PermissionError, match=r"Denied: '.*/fit\.nc'") as raised,
        replacing(tmp_path / "fit.nc") as draft,
    ):
        raise OSError(13, "Denied", str(draft))
    assert ".part" not in str(raised.value)
