"""schema.toml, which mixtab writes and users edit. A checksum in its last line tells the two apart."""

import json
import re
import shlex
import zlib
from collections.abc import Callable
from itertools import count, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import mixtab as mt
from mixtab.display.wording import printable

if TYPE_CHECKING:
    import pandas as pd

NAME = "schema.toml"
_SEAL = "# Once edited, this file is never replaced. Checksum: "


def text_for(schema: "mt.Schema", fit: "mt.Fit", **settings: object) -> str:
    """The schema that was fitted, under the options that give the results again, and over what the fit found."""
    options = [part for name, value in settings.items() if value is not None for part in (f"--{name}", str(value))]
    for name, role in fit.roles.items():
        options += ["--covariates" if role == "covariate" else f"--{role}", name] * (role != "given")
        options += ["--weights-are", fit.posterior.data.weights_are] * (role == "weights")
    lines = [f"# To fit this again: mixtab fit TABLE --out DIR --schema FILE {printable(shlex.join(options))}", ""]
    lines.append(schema.to_toml())
    if found := [name for name in schema if fit.schema.get(name, schema[name]) != schema[name]]:
        plain = fit.schema.to_dict()["columns"]
        lines.append(f"# As found at K={fit.k}. To keep these, put them under [columns] and set related = false.")
        lines += [*(f"# {printable(_on_one_line(name, plain[name]))}" for name in found), ""]
    return _sealed("\n".join([*lines, ""]))


def _on_one_line(name: str, value: object) -> str:
    """JSON's texts, numbers and lists are TOML's too."""
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(starmap(_on_one_line, value.items()))} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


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
