"""schema.toml, which mixtab writes and users edit. A checksum in its last line tells the two apart."""

import shlex
import zlib
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import mixtab as mt
from mixtab.display.wording import printable

if TYPE_CHECKING:
    import pandas as pd

NAME = "schema.toml"
_SEAL = "# Once edited, this file is never replaced. Checksum: "


def text_for(fit: "mt.Fit") -> str:
    """The schema as fitted, under the options that give the same fit again."""
    options = ["--k", fit.k, "--method", fit.method, "--seed", fit.seed]
    options += ["--draws", fit.posterior.draws.points.shape[1]] * (fit.method != "em")
    for name, role in fit.roles.items():
        options += ["--covariates" if role == "covariate" else f"--{role}", name] * (role != "given")
        options += ["--weights-are", fit.posterior.data.weights_are] * (role == "weights")
    command = printable(shlex.join(map(str, options)))
    return _sealed(
        f"# To fit this again: mixtab fit TABLE --out DIR --schema FILE {command}\n\n{fit.schema.to_toml()}\n"
    )


def place_in(folder: Path, is_input: Callable[[Path], bool]) -> tuple[Path, list[Path]]:
    """The first of schema.toml, schema.2.toml and so on that is not the user's; and those left by earlier runs."""

    def is_ours(path: Path) -> bool:
        if is_input(path) or not path.is_file():
            return False
        text = path.read_text(encoding="utf-8", errors="replace")
        return text == _sealed(text.rpartition(_SEAL)[0])

    candidates = (folder / (f"schema.{number}.toml" if number > 1 else NAME) for number in count(1))
    place = next(path for path in candidates if not path.exists() or is_ours(path))
    numbered = (path for path in folder.glob("schema.*.toml") if path.suffixes[0][1:].isdecimal())
    return place, [path for path in numbered if path != place and is_ours(path)]


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{zlib.crc32(text.encode()):08x}\n"


def read(path: Path) -> "mt.Schema":
    try:
        return mt.Schema.from_toml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise mt.SchemaError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None


def without(schema: "mt.Schema", table: "pd.DataFrame", names: list[str]) -> "mt.Schema":
    """Each name must be in the schema or in the table, where its case may differ."""
    from mixtab.data.frames import locate_columns

    found = locate_columns(table, [name for name in names if name not in schema])
    return schema.drop(name for name in [*names, *(column.name for column in found.values())] if name in schema)
