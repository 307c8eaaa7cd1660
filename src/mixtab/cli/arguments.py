"""The commands' arguments."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import mixtab as mt
from mixtab.cli import commands
from mixtab.cli.messages import USAGE, say
from mixtab.limits import MAX_CLUSTERS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say("error", f"{message} (see {self.prog} --help)")
        self.exit(USAGE)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mixtab", description="Find clusters in a table whose columns are of different kinds.")
    parser.add_argument("--version", action="version", version=f"mixtab {mt.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    table: dict[str, Any] = {
        "type": _path,
        "metavar": "TABLE",
        "help": "a CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file",
    }
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    policy: dict[str, Any] = {"choices": ["error", "missing"], "default": "error"}

    def command(run: Callable[[argparse.Namespace], None], about: str) -> Callable[..., object]:
        subparser = subparsers.add_parser(run.__name__, help=about, description=about)
        subparser.set_defaults(command=run)
        return subparser.add_argument

    def add_saved_fit() -> None:
        add("fit", type=_path, metavar="FIT", help="a saved fit or sweep, such as DIR/fit.nc")
        add("--k", type=_whole(1), help="your own choice among a sweep's numbers of clusters")
        add("--names", nargs="+", default=[], metavar="NAME", help="a name for each cluster, in their order")

    def add_report_contents() -> None:
        add("--title", metavar="TEXT", help="the report's title")
        add("--outcomes", **columns, help="columns to report by cluster, such as the response to a campaign")

    add = command(commands.fit, "cluster a table, and write the report, each row's cluster, the fit and its schema")
    add("table", **table)
    add("--out", type=_path, required=True, metavar="DIR", help="the folder for the results")
    add("--schema", type=_path, metavar="FILE", help="each column's family, as in schema.toml (default: inferred)")
    add("--k", type=_cluster_counts, help="numbers of clusters to try: 3, 1-6 or 2,4 (default: 1-6)")
    add("--method", choices=["nuts", "advi", "em"], help="advi and em are faster (default: nuts, for the K chosen)")
    add("--seed", type=_whole(0), default=1, help="the same seed gives the same result (default: 1)")
    add("--draws", type=_whole(4), default=1000, metavar="N", help="posterior draws for each chain (default: 1000)")
    add("--starts", type=_whole(1), metavar="N", help="starts of the search for the best mode (default: by the table)")
    add("--cores", type=_whole(1), metavar="N", help="the most cores to use (default: all)")
    add("--exclude", **columns, help="columns to leave out")
    add("--covariates", **columns, help="columns that predict the cluster without being clustered on")
    add("--weights", metavar="COLUMN", help="a column of row weights")
    add("--weights-are", choices=["counts", "sampling"], help="what the weights are (default: told from their values)")
    add("--unit", metavar="COLUMN", help="a column, such as a person's ID, whose rows are in one cluster")
    add("--strata", metavar="COLUMN", help="a survey's strata, for intervals that respect its design")
    add("--psu", metavar="COLUMN", help="a survey's primary sampling units")
    add("--labels", metavar="COLUMN", help="a column that gives the cluster of some rows")
    add_report_contents()

    add = command(commands.report, "write the results again from a saved fit, with your own K, names and outcomes")
    add_saved_fit()
    add("--out", type=_path, required=True, metavar="DIR", help="the folder for the results; it may be FIT's own")
    add_report_contents()
    add("--table", **table | {"help": "the table that has the outcomes, beside the clustered columns"})

    add = command(commands.predict, "assign the rows of a table to the clusters of a saved fit")
    add_saved_fit()
    add("table", **table)
    add("--out", type=_path, metavar="FILE", help="the CSV file to write (default: standard output)")
    add("--unknown", **policy, help="how to treat a level that the fit never saw (default: error)")
    add("--absent", **policy, help="how to treat a column that the table lacks (default: error)")
    add("--use-labels", action="store_true", help="put rows whose label is known in that cluster")

    add = command(commands.sql, "write one SELECT that assigns a database's rows to the clusters of a saved fit")
    add_saved_fit()
    add("table", metavar="NAME", help="a table or view in the database, such as shop.customers")
    add("--dialect", default="postgres", help="postgres, sqlite, duckdb or another of SQLGlot's (default: postgres)")
    add("--keep", **columns, help="columns to put before the results, such as an ID")
    add("--unknown", **policy, help="a level that the fit never saw gives NULL, or counts as missing (default: error)")
    add("--out", type=_path, metavar="FILE", help="the file to write (default: standard output)")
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
