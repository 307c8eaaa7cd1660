"""Three databases, each as a function from a table and a fit to what the fit's SQL returns."""

import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest

TABLE = 'the "table"'


def in_sqlite(frame, sql):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql(TABLE, connection, index=False)
        return pd.read_sql(sql, connection)


def in_duckdb(frame, sql):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("source", frame)
        return connection.execute(f"CREATE TABLE {quoted(TABLE)} AS FROM source").execute(sql).df()


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="session")
def in_postgres():
    """A server of the tests' own with default settings, which listens only on a socket in a temporary folder."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None or not (programs / "initdb").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Debian's package postgresql is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def run(program, *arguments, script=None):
        done = subprocess.run(
            [programs / program, *arguments], input=script, user=user, cwd=folder, capture_output=True, text=True,
            env={"PGCLIENTENCODING": "UTF8"},
        )  # fmt: skip
        assert done.returncode == 0, done.stderr[:2000]
        return done.stdout

    def query(frame, sql):
        types = {"b": "boolean", "i": "bigint", "f": "double precision"}
        columns = ", ".join(f"{quoted(name)} {types.get(dtype.kind, 'text')}" for name, dtype in frame.dtypes.items())
        script = f"CREATE TEMP TABLE {quoted(TABLE)} ({columns});\nCOPY {quoted(TABLE)} FROM STDIN CSV;\n"
        script += f"{frame.to_csv(header=False, index=False)}\\.\nANALYZE {quoted(TABLE)};\n{sql};"
        options = ["-h", folder, "-U", "tests", "-d", "postgres", "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1"]
        return pd.read_csv(io.StringIO(run("psql", *options, script=script)), skip_blank_lines=False)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "data", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-c listen_addresses= -k {folder}", "-w", "start")
        try:
            yield query
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def scored(request):
    run = {"sqlite": in_sqlite, "duckdb": in_duckdb}.get(request.param) or request.getfixturevalue("in_postgres")

    def score(fit, frame, **options):
        sql = fit.to_sql(TABLE, dialect=request.param, keep=["position"], **options)
        return run(frame.assign(position=range(len(frame))), sql).set_index("position").sort_index()

    return score
