"""Covariates that divide clusters perfectly, so that the table sets no bound on their odds ratios."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from mixtab.model.membership import COEFFICIENT
from mixtab.posterior.posterior import Posterior

UNBOUNDED = 10.0  # log odds for a level or a standard deviation; EM drifts far past this where there is no maximum
_LARGE = 3.0  # the same under a prior, which stops the drift


def separating_terms(posterior: Posterior) -> Iterator[tuple[str, int, int]]:
    """Each such covariate, with two clusters that it separates."""
    model = posterior.model
    if COEFFICIENT not in model.of_membership:
        return
    slopes, design = posterior.values[COEFFICIENT].mean(0), model.design(posterior.data.distinct)
    assigned = np.where(posterior.counted_weights > 0, posterior.membership.argmax(1), -1)
    occupied, found = np.unique(assigned[assigned >= 0]).tolist(), set()
    for term, (name, _) in enumerate(model.encoding.terms):
        for pair in combinations(occupied, 2):
            low, high = sorted(pair, key=lambda cluster: slopes[term, cluster])
            gap = slopes[term, high] - slopes[term, low]
            apart = design[assigned == low, term].max() <= design[assigned == high, term].min()
            if name not in found and (gap > UNBOUNDED if posterior.draws.method == "em" else gap > _LARGE and apart):
                found.add(name)
                yield name, *pair
