"""The `mixtab` command. The engine takes seconds to import, so it loads only once the arguments are known good."""

import argparse
import io
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import mixtab as mt
from mixtab.display.wording import printable
from mixtab.limits import MAX_CLUSTERS
from mixtab.writing import replacing

if TYPE_CHECKING:
    import pandas as pd

_FAILED, _USAGE, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141
_KEYWORD = re.compile(r"""\b(unknown|absent|method)=['"](missing|nuts|advi|em)['"]""")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    return run(lambda: arguments.command(arguments))


# Arguments


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message} (see {self.prog} --help)")
        self.exit(_USAGE)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mixtab", description="Find clusters in a table whose columns are of different kinds.")
    parser.add_argument("--version", action="version", version=f"mixtab {mt.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="{fit,predict}", required=True)
    table: dict[str, Any] = {"type": _path, "metavar": "TABLE", "help": "a CSV, TSV, Excel or Parquet file"}
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    policy: dict[str, Any] = {"choices": ["error", "missing"], "default": "error"}

    about = "cluster a table, and write report.html, clusters.csv, fit.nc and schema.toml"
    fit = commands.add_parser("fit", help=about, description=about)
    fit.set_defaults(command=_fit)
    add = fit.add_argument
    add("table", **table)
    add("--out", type=_path, required=True, metavar="DIR", help="the folder for the results")
    add("--schema", type=_path, metavar="FILE", help="each column's family, as in schema.toml (default: inferred)")
    add("--k", type=_cluster_counts, default="1-6", help="numbers of clusters to try: 3, 1-6 or 2,4 (default: 1-6)")
    add("--method", choices=["nuts", "advi", "em"], default="nuts", help="advi and em are faster (default: nuts)")
    add("--seed", type=_whole(0), default=1, help="the same seed gives the same result (default: 1)")
    add("--draws", type=_whole(4), default=1000, metavar="N", help="posterior draws for each chain (default: 1000)")
    add("--cores", type=_whole(1), metavar="N", help="the most cores to use (default: all)")
    add("--exclude", **columns, help="columns to leave out")
    add("--covariates", **columns, help="columns that predict the cluster without being clustered on")
    add("--weights", metavar="COLUMN", help="a column of row weights")
    add("--labels", metavar="COLUMN", help="a column that gives the cluster of some rows")

    about = "assign the rows of a table to the clusters of a saved fit"
    predict = commands.add_parser("predict", help=about, description=about)
    predict.set_defaults(command=_predict)
    add = predict.add_argument
    add("fit", type=_path, metavar="FIT", help="a saved fit or sweep, such as DIR/fit.nc")
    add("table", **table)
    add("--out", type=_path, metavar="FILE", help="the CSV file to write (default: standard output)")
    add("--unknown", **policy, help="how to treat a level that the fit never saw (default: error)")
    add("--absent", **policy, help="how to treat a column that the table lacks (default: error)")
    return parser


def _path(text: str) -> Path:
    if not text:  # as from an unset shell variable; Path would take it for the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own method raises for "~$Book.xlsx"


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} must be a whole number from {least}")
        return int(text)

    return parse


def _cluster_counts(text: str) -> list[int]:
    counts: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
        if not found or not 1 <= (low := int(found[1])) <= (high := int(found[2] or low)) <= MAX_CLUSTERS:
            raise argparse.ArgumentTypeError(f"{text!r} must be like 3, 1-6 or 2,4, from 1 to {MAX_CLUSTERS}")
        counts.update(range(low, high + 1))
    return sorted(counts)


# Commands


def _fit(arguments: argparse.Namespace) -> None:
    outputs = [arguments.out / name for name in ("clusters.csv", "schema.toml", "fit.nc", "report.html")]
    clusters_path, schema_path, fit_path, report_path = outputs
    if schema_is_given := _is_same_file(schema_path, arguments.schema):
        outputs.remove(schema_path)  # it may hold the user's comments
    for path in outputs:
        require_writable(path, [arguments.table, arguments.schema])

    from mixtab.data.files import read_table
    from mixtab.data.missing_words import blank_missing_words
    from mixtab.display.blocks import as_text
    from mixtab.overview.sweeps import sweep_findings

    table = read_table(arguments.table)
    covariates = _column_names(arguments.covariates, table)
    excluded, roles = _column_names(arguments.exclude, table), [*covariates, *filter(None, [arguments.labels])]
    if arguments.schema is None:
        table = blank_missing_words(table, {name: () for name in table if name not in excluded})
        schema = mt.Schema.infer(table, [*excluded, *roles], weights=arguments.weights)
    else:
        schema = _read_schema(arguments.schema, table, [*excluded, *roles, *filter(None, [arguments.weights])])
        levels = {name: family.options.get("levels", ()) for name, family in schema.items()}
        table = blank_missing_words(table, levels | dict.fromkeys(roles, ()))
    options = {name: getattr(arguments, name) for name in ("method", "seed", "draws", "cores", "weights", "labels")}
    sweep = mt.sweep(schema, table, arguments.k, covariates=covariates, progress=sys.stderr.isatty(), **options)

    _write(clusters_path, _clusters_csv(sweep.best.predict_proba()))
    if not schema_is_given:
        _write(schema_path, schema.to_toml())
    sweep.save(fit_path)
    try:
        sweep.report(report_path)
    except Exception as error:
        raise OSError(f"The fit and its clusters are saved, but the report failed: {_describe(error)}") from error
    print(as_text(sweep_findings(sweep)))
    print(f"\nWrote {', '.join(path.name for path in outputs[:-1])} and the report: {printable(str(report_path))}")


def _read_schema(path: Path, table: "pd.DataFrame", without: list[str]) -> "mt.Schema":
    from mixtab.data.frames import locate_columns

    try:
        given = mt.Schema.from_toml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise mt.SchemaError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    found = locate_columns(table, [name for name in without if name not in given])
    return given.drop(name for name in [*without, *(column.name for column in found.values())] if name in given)


def _column_names(given: list[str], table: "pd.DataFrame") -> list[str]:
    """Commas separate names too, except within the name of a column."""
    parts = (part for text in given for part in ([text] if text in table.columns else text.split(",")))
    return [part.strip() for part in parts if part.strip()]


def _predict(arguments: argparse.Namespace) -> None:
    if arguments.out:
        require_writable(arguments.out, [arguments.table, arguments.fit])

    from mixtab.data.files import read_table
    from mixtab.data.missing_words import blank_missing_words

    saved = mt.load(arguments.fit)
    fit = saved.best if isinstance(saved, mt.Sweep) else saved
    table = blank_missing_words(read_table(arguments.table), fit.posterior.space.encoding.levels)
    text = _clusters_csv(fit.predict_proba(table, unknown=arguments.unknown, absent=arguments.absent))
    if arguments.out:
        _write(arguments.out, text)
    else:
        sys.stdout.writelines(io.StringIO(text))


# Files


def require_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a path that would fail only after the work is done, or that would cost the user an input."""
    if any(_is_same_file(path, source) for source in inputs):
        raise OSError(f"Writing {path} would overwrite an input. Choose another --out.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'not an ordinary file'}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from None


def _is_same_file(first: Path, second: Path | None) -> bool:
    # Resolved first, as the writer does: "new/../a.csv" is "a.csv" even though "new" does not exist.
    return second is not None and second.exists() and first.resolve().exists() and first.resolve().samefile(second)


def _write(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def _clusters_csv(probabilities: "pd.DataFrame") -> str:
    names = probabilities.columns
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    cells = names.map(lambda name: f"'{name}" if isinstance(name, str) and re.match(r"\s*[=+\-@]", name) else str(name))
    table = probabilities.add_prefix("probability_")
    table.insert(0, "cluster", cells.take(probabilities.to_numpy().argmax(1)))
    return table.to_csv(index=False, float_format="%.8f", lineterminator="\n")


# Errors and warnings


def run(command: Callable[[], None]) -> int:
    """The exit status of a command whose warnings and errors each print as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a redirected stream may default to one without the user's letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush it again on exit
        _say("error", "The output was closed before all of it was written.")
        return _BROKEN_PIPE
    except Exception as error:
        _say("error", _describe(error))
        return _FAILED
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer --draws, a smaller --k or --method advi."
    expected = isinstance(error, mt.DataError | mt.SchemaError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def _say(kind: str, message: str) -> None:
    """The library's advice names keyword arguments, which here are options."""
    line = _KEYWORD.sub(r"--\1 \2", " ".join(message.splitlines()))
    print(f"mixtab: {kind}: {printable(line)}", file=sys.stderr)
