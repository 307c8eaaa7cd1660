"""`python -m mixtab.demo [out-dir]` clusters simulated customers and writes a report."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import mixtab as mt
from mixtab.cli.folder import require_writable
from mixtab.cli.messages import run


def demo(out: Path) -> None:
    require_writable(report := out / "report.html")
    customers, schema = mt.datasets.customers()
    print(f"Clustering {len(customers):,} simulated customers, who come from four segments.\n", flush=True)
    sweep = mt.sweep(schema, customers, k=range(1, 6), seed=1, progress=sys.stderr.isatty())
    print(sweep, flush=True)
    sweep.report(report)
    print(f"\nReport: {report}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m mixtab.demo", description="Cluster simulated customers.")
    parser.add_argument("out", nargs="?", type=Path, default="out/demo", help="the report's folder (default: out/demo)")
    out = parser.parse_args(argv).out
    return run(lambda: demo(out))


if __name__ == "__main__":
    sys.exit(main())
