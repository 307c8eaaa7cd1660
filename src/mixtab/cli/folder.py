"""The folder of results. Its files always come from one run, and a file of the user's is never written to."""

import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mixtab as mt
from mixtab.cli import schema_file
from mixtab.cli.messages import describe_error
from mixtab.writing import replace_together

if TYPE_CHECKING:
    import pandas as pd

FIT, REPORT = "fit.nc", "report.html"
_CLUSTERS, _MODEL, _WORKBOOK = "clusters.csv", "model.nc", "report.xlsx"


def require_room_for_results(folder: Path, inputs: Iterable[Path | None]) -> None:
    for name in (FIT, _MODEL, _CLUSTERS, REPORT, _WORKBOOK):
        require_writable(folder / name, inputs)


def write_results(
    folder: Path, result: "mt.Fit | mt.Sweep", schema_text: str | None, schema: Path | None, **contents: Any
) -> list[str]:
    """The names of the files written. `schema` is the file that was fitted, and `contents` are the report's options.

    Without a `schema_text`, the folder's own schema is still that of these results.
    """
    fit, failures = best_of(result), dict[str, Exception]()

    def dispensable(write: Callable[..., None]) -> Callable[[Path], None]:
        """A page that cannot be drawn must not cost the user the fit."""

        def attempt(path: Path) -> None:
            try:
                write(path, **contents)
            except Exception as error:
                failures[path.name] = error

        return attempt

    schema_path, outdated = schema_file.place_in(folder, lambda path: is_same_file(path, schema))
    writers: dict[Path, Callable[[Path], object]] = {
        folder / FIT: result.save,
        folder / _MODEL: lambda path: fit.save(path, data=False),
        folder / _CLUSTERS: text_writer(clusters_csv(fit.predict_proba())),
        **({schema_path: text_writer(schema_text)} if schema_text else {}),
        folder / _WORKBOOK: dispensable(result.to_excel),
        folder / REPORT: dispensable(result.report),
    }
    replace_together(writers, outdated if schema_text else ())
    if schema_text and schema_path != (theirs := folder / schema_file.NAME) and not is_same_file(theirs, schema):
        warnings.warn(
            f"{theirs} has been edited, so it stays as it is; to fit it, pass --schema {theirs}. The schema of these "
            f"results is in {schema_path.name}.",
            stacklevel=1,
        )
    for name, error in failures.items():
        cause = error.strerror if isinstance(error, OSError) and error.strerror else describe_error(error)
        raise OSError(f"The fit and its clusters are saved, but the report failed: {cause} ({name})") from error
    return [path.name for path in writers]


def best_of(result: "mt.Fit | mt.Sweep") -> "mt.Fit":
    return result.best if isinstance(result, mt.Sweep) else result


def require_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a path that would fail only after the work is done, or that would cost the user an input."""
    if any(is_same_file(path, source) for source in inputs):
        raise OSError(f"Writing {path} would overwrite an input. Choose another --out.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'not an ordinary file'}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from None


def is_same_file(first: Path, second: Path | None) -> bool:
    # Resolved first, as the writer does: "new/../a.csv" is "a.csv" even though "new" does not exist.
    return second is not None and second.exists() and first.resolve().exists() and first.resolve().samefile(second)


def text_writer(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(text, encoding="utf-8", newline="")


def clusters_csv(probabilities: "pd.DataFrame") -> str:
    names = probabilities.columns
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    cells = names.map(lambda name: f"'{name}" if isinstance(name, str) and re.match(r"\s*[=+\-@]", name) else str(name))
    table = probabilities.add_prefix("probability_")
    table.insert(0, "cluster", cells.take(probabilities.to_numpy().argmax(1)))
    return table.to_csv(index=False, float_format="%.8f", lineterminator="\n")
