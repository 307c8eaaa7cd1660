"""Time mixtab beside its peers, each measurement in a new process, and print Markdown tables.

Real tables come from the folder in MIXTAB_DATA. The peers are PyMC, StepMix, poLCA (an Rscript on PATH) and CmdStan
(cmdstanpy, with its folder in CMDSTAN and its C++ compiler at hand). An absent peer blanks only its own figures.
"""

import argparse
import inspect
import signal
import sys
import tempfile

from benchmarks.comparisons import COMPARISONS
from benchmarks.report import hardware, markdown_table
from benchmarks.runner import Runner
from benchmarks.worker import failure


def show(name, runner):
    """Print one comparison, and return whether all of it was measured."""
    comparison, rows = COMPARISONS[name], []
    runner.failures.clear()
    try:
        for row in comparison(runner):
            rows.append(row)
    except Exception as error:
        runner.failures[name] = failure(error)["error"]
    failures = "\n".join(f"- Failed: {work}: {error}" for work, error in runner.failures.items())
    parts = [f"## {name}", inspect.getdoc(comparison), rows and markdown_table(rows), failures]
    print("", "\n\n".join(filter(None, parts)), sep="\n", flush=True)
    return not failures


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"comparisons to run, by default all: {', '.join(COMPARISONS)}")
    parser.add_argument("--seed", type=int, default=1, help="seeds the simulated tables and the fits")
    parser.add_argument("--timeout", type=float, default=600, help="seconds allowed for one process")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in COMPARISONS]:
        parser.error(f"no comparison named {', '.join(unknown)}; choose from {', '.join(COMPARISONS)}")

    # Leave as on Ctrl-C, which ends the running measurement too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"{hardware()} Seed {arguments.seed}. Imports are not timed.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(folder, arguments.seed, arguments.timeout)
        measured = [show(name, runner) for name in arguments.names or COMPARISONS]
    return 0 if all(measured) else 1


if __name__ == "__main__":
    sys.exit(main())
