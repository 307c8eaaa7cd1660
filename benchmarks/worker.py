"""The process that takes one measurement.

A measurement is a generator `function(table, seed, **options)` of dicts. Each dict is written out at once, so that a
crash or a time-out keeps the figures that came before it.
"""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name

from benchmarks import tables


def failure(error):
    return {"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]}


def attempt(measure, *arguments):
    try:
        return measure(*arguments)
    except Exception as error:
        return failure(error)


def figures(measurement, table, seed, options):
    try:
        yield from resolve_name(f"benchmarks.{measurement}")(tables.load(table, seed), seed, **options)
    except Exception as error:
        yield failure(error)


if __name__ == "__main__":
    request, output = sys.argv[1:]
    with Path(output).open("w", buffering=1) as lines:
        for found in figures(**json.loads(request)):
            print(json.dumps(found, default=lambda array: array.tolist()), file=lines)
