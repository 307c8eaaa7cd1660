"""python -m benchmarks.studies [name ...] [--tables N] [--first-seed S]"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

STUDIES = [
    "known_classes",
    "dependent_columns",
    "choice_of_k",
    "calibration",
    "flags",
    "false_alarms",
    "mends",
    "family_choice",
    "description",
    "findings",
    "defects",
    "three_steps",
    "survey_design",
    "groups",
    "bootstrap",
    "noise_columns",
    "seeds",
]


def rounded(figure):
    return (
        {name: rounded(part) for name, part in figure.items()} if isinstance(figure, dict) else round(float(figure), 3)
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--tables", type=int, help="instead of each study's own number")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    for name in arguments.names or STUDIES:
        module, started = import_module(f"benchmarks.studies.{name}"), time.perf_counter()
        seeds = range(arguments.first_seed, arguments.first_seed + (arguments.tables or module.TABLES))
        with ProcessPoolExecutor(arguments.processes) as pool:
            figures = module.study(seeds, pool.map)
        print(f"{name}: {len(seeds)} tables, {time.perf_counter() - started:.0f} s")
        for label, figure in figures.items():
            print(f"  {label}: {rounded(figure)}", flush=True)


if __name__ == "__main__":
    main()
