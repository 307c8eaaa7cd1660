"""Limits on input, set well above real use, and the budgets that bound memory. docs/limits.md lists them."""

import os

MAX_CLUSTERS = 100
MAX_LEVELS = 5_000
MAX_PARAMETERS = 100_000
MAX_FULL_RANK = 3_000  # parameters, for ADVI
MAX_STORED_DRAWS = 250_000_000  # chains x draws x parameters: 2 GB
MIN_SPREAD = 1e-100  # of a column of numbers, for the same reason as the next
MAX_MAGNITUDE = 1e100  # squares and sums of such values must stay finite

LOG_LIKELIHOOD_VALUES = 25_000_000  # in `idata.log_likelihood`: 200 MB
PREDICTIVE_VALUES = 10_000_000  # in `idata.posterior_predictive`: 80 MB
LAZY_PREDICTIVE_VALUES = 500_000_000  # there, if each column is drawn only when it is read
ROW_DRAWS = 200_000_000  # rows x draws behind memberships, WAIC and LOO, before the draws are thinned
FEWEST_DRAWS = 200  # they are never thinned below this


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
