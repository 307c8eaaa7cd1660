"""What each command does."""

import io
import sys
from argparse import Namespace
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

import mixtab as mt
from mixtab.cli import folder, schema_file
from mixtab.display.blocks import as_text
from mixtab.display.wording import printable
from mixtab.limits import MAX_CLUSTERS
from mixtab.writing import replace_together, require_suffix

if TYPE_CHECKING:
    import pandas as pd

_USUAL_LARGEST_K = 6
_ROLES = ("weights", "labels", "unit", "strata", "psu")


def fit(arguments: Namespace) -> None:
    folder.require_room_for_results(arguments.out, [arguments.table, arguments.schema])

    from mixtab.data.files import read
    from mixtab.posterior.describe import read_outcomes

    roles = {role: name for role in _ROLES if (name := getattr(arguments, role))}
    if declared := schema_file.read(arguments.schema) if arguments.schema else None:
        levels = {name: family.options.get("levels", ()) for name, family in declared.items()}
        others = [*_spellings([*arguments.covariates, *arguments.outcomes]), *roles.values()]
        table = read(arguments.table, levels=levels, columns=others)
    else:
        table = read(arguments.table)
    covariates, outcomes = _column_names(arguments.covariates, table), _column_names(arguments.outcomes, table)
    unclustered = [*_column_names(arguments.exclude, table), *covariates, *outcomes]
    unclustered += [name for role, name in roles.items() if role != "weights"]
    if declared:
        schema = schema_file.without(declared, table, [*unclustered, *roles.values()])
    else:
        schema = mt.Schema.infer(table, unclustered, weights=arguments.weights)
    read_outcomes(table, outcomes)  # or a misspelt one would fail only after the fit
    options = {
        name: getattr(arguments, name) for name in ("method", "seed", "draws", "cores", "starts", "weights_are")
    } | roles
    ks = arguments.k or _usual_ks(table, arguments.labels)
    sweep = mt.sweep(schema, table, ks, covariates=covariates, progress=sys.stderr.isatty(), **options)
    settings = {name: options[name] for name in ("method", "seed", "draws", "starts")}
    text = schema_file.text_for(schema, sweep.best, k=",".join(map(str, ks)), **settings)
    names = folder.write_results(arguments.out, sweep, text, arguments.schema, title=arguments.title, outcomes=outcomes)
    _print_results(sweep, arguments.out, names)


def report(arguments: Namespace) -> None:
    folder.require_room_for_results(arguments.out, [arguments.table])
    result, table, outcomes = _load(arguments), None, []
    if not folder.best_of(result).has_rows:
        raise mt.DataError(f"{arguments.fit} holds no rows, which a report needs. Name the full file, such as fit.nc.")
    if arguments.outcomes:
        from mixtab.posterior.describe import read_outcomes

        if arguments.table is None:
            raise mt.SchemaError("A saved fit holds no outcomes. Name the file that has them with --table.")
        table = _read_new_rows(arguments.table, folder.best_of(result), arguments.outcomes)
        read_outcomes(table, outcomes := _column_names(arguments.outcomes, table))
    fit, text = folder.best_of(result), None
    if not folder.is_same_file(arguments.out / folder.FIT, arguments.fit):
        draws = None if fit.method == "em" else fit.posterior.draws.points.shape[1]
        text = schema_file.text_for(fit.schema, fit, k=fit.k, method=fit.method, seed=fit.seed, draws=draws)
    names = folder.write_results(arguments.out, result, text, None, title=arguments.title, outcomes=outcomes, df=table)
    _print_results(result, arguments.out, names)


def predict(arguments: Namespace) -> None:
    if arguments.out:
        folder.require_writable(arguments.out, [arguments.table, arguments.fit])
        require_suffix(arguments.out, "The clusters are written as CSV", ".csv", ".txt")
    fit = folder.best_of(_load(arguments))
    options = {name: getattr(arguments, name) for name in ("unknown", "absent", "use_labels")}
    _write(arguments.out, folder.clusters_csv(fit.predict_proba(_read_new_rows(arguments.table, fit, []), **options)))


def sql(arguments: Namespace) -> None:
    if arguments.out:
        folder.require_writable(arguments.out, [arguments.fit])
        require_suffix(arguments.out, "The query is written as text", ".sql", ".txt")
    fit, keep = folder.best_of(_load(arguments)), _column_names(arguments.keep, ())
    _write(arguments.out, fit.to_sql(arguments.table, arguments.dialect, keep=keep, unknown=arguments.unknown) + "\n")


def _usual_ks(table: "pd.DataFrame", labels: str | None) -> range:
    """From the fewest that hold every known label, with room for clusters that no label names."""
    from mixtab.data.frames import locate_columns
    from mixtab.data.labels import find_levels

    known = len(find_levels(locate_columns(table, [labels])[labels])) if labels else 1
    fewest = min(max(known, 1), MAX_CLUSTERS)
    return range(fewest, min(max(fewest + 2, _USUAL_LARGEST_K), MAX_CLUSTERS) + 1)


def _column_names(given: list[str], known: Container[str]) -> list[str]:
    """Commas separate names too, except within the name of a column."""
    parts = (part for text in given for part in ([text] if text in known else text.split(",")))
    return [part.strip() for part in parts if part.strip()]


def _spellings(given: list[str]) -> list[str]:
    """Every name that these arguments may turn out to mean, before the table is known."""
    return [*given, *(part.strip() for text in given for part in text.split(","))]


def _read_new_rows(path: Path, fit: "mt.Fit", outcomes: list[str]) -> "pd.DataFrame":
    from mixtab.data.files import read

    return read(path, levels=fit.posterior.model.encoding.levels, columns=_spellings(outcomes))


def _load(arguments: Namespace) -> "mt.Fit | mt.Sweep":
    """The saved fit or sweep, with the user's K and names."""
    result = mt.load(arguments.fit)
    if isinstance(result, mt.Sweep) and arguments.k:
        result = result.choose(arguments.k)
    k = folder.best_of(result).k
    if arguments.k not in (None, k):
        raise mt.SchemaError(f"{arguments.fit} holds K={k} alone. Leave out --k, or name a saved sweep.")
    if arguments.names and len(arguments.names) != k:
        raise mt.SchemaError(f"--names gives {len(arguments.names)} names for {k} clusters. Give one for each.")
    return result.rename(dict(zip(folder.best_of(result).clusters, arguments.names, strict=False)))


def _print_results(result: "mt.Fit | mt.Sweep", out: Path, names: list[str]) -> None:
    from mixtab.overview.fits import fit_findings
    from mixtab.overview.sweeps import sweep_findings

    print(as_text(sweep_findings(result) if isinstance(result, mt.Sweep) else fit_findings(result)))
    others = ", ".join(name for name in names if name != folder.REPORT)
    print(f"\nWrote {others} and the report: {printable(str(out / folder.REPORT))}")


def _write(path: Path | None, text: str) -> None:
    if path:
        replace_together({path: folder.text_writer(text)})
    else:
        sys.stdout.writelines(io.StringIO(text))
