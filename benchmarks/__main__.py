"""Time mixtab beside its peers, each measurement in a new process, and print Markdown tables as they fill.

Real tables come from the folder in MIXTAB_DATA. The peers are PyMC, StepMix, polca, poLCA and mclust (an Rscript on
PATH), CmdStan (cmdstanpy, with its folder in CMDSTAN and its C++ compiler at hand), and an earlier checkout of mixtab.
An absent peer blanks only its own figures.
"""

import argparse
import inspect
import os
import signal
import sys
import tempfile

from benchmarks import comparisons, default_path
from benchmarks.report import hardware, markdown_lines
from benchmarks.runner import Runner
from benchmarks.worker import failure

COMPARISONS = {each.__name__: each for each in (*comparisons.COMPARISONS, *default_path.COMPARISONS)}


def show(name, parts, runner):
    """Print one comparison, and return whether all of it was measured."""
    comparison = COMPARISONS[name]
    runner.failures.clear()
    print(f"\n## {name}\n\n{inspect.getdoc(comparison)}\n", flush=True)
    try:
        for line in markdown_lines(comparison(runner, parts) if parts else comparison(runner)):
            print(line, flush=True)
    except Exception as error:
        runner.failures[name] = failure(error)["error"]
    for work, error in runner.failures.items():
        print(f"\n- Failed: {work}: {error}", flush=True)
    return not runner.failures


def chosen(words, parser):
    """{comparison: the parts of it that were named}"""
    parts = {}
    for name, _, part in (word.partition(":") for word in words):
        if name not in COMPARISONS:
            parser.error(f"no comparison named {name}; choose from {', '.join(COMPARISONS)}")
        if part and len(inspect.signature(COMPARISONS[name]).parameters) == 1:
            parser.error(f"{name} has no parts; name it alone")
        parts.setdefault(name, []).extend([part] if part else [])
    return parts


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"comparisons to run, by default all: {', '.join(COMPARISONS)}. auto:wine runs one table of auto",
    )
    parser.add_argument("--seed", type=int, default=1, help="seeds the simulated tables and the fits")
    parser.add_argument("--timeout", type=float, default=600, help="seconds allowed for one process")
    parser.add_argument("--earlier", default=os.environ.get("MIXTAB_EARLIER"), help="the folder of an earlier checkout")
    parser.add_argument("--cache", help="a folder that keeps compiled code from one run to the next")
    arguments = parser.parse_args()
    names = chosen(arguments.names or COMPARISONS, parser)

    # Leave as on Ctrl-C, which ends the running measurement too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"{hardware()} Seed {arguments.seed}. Imports are not timed.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(folder, arguments.seed, arguments.timeout, arguments.earlier, arguments.cache)
        measured = [show(name, parts, runner) for name, parts in names.items()]
    return 0 if all(measured) else 1


if __name__ == "__main__":
    sys.exit(main())
