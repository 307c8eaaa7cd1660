"""The smallest effective sample size of a peer's draws, counted in the peer's favour."""

import arviz as az
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def smallest_ess(variables):
    """Add up the bulk ESS of single chains after aligning their labels, so that unlike modes cost nothing.

    Each variable has the axes chain, draw, ..., cluster.
    """
    chains = np.concatenate([draws.reshape(*draws.shape[:2], -1, draws.shape[-1]) for draws in variables], axis=2)
    centres = chains.mean(axis=1) / chains.std(axis=(0, 1, 3))[:, None]
    total = 0
    for chain, centre in zip(chains, centres, strict=True):
        _, order = linear_sum_assignment(cdist(centres[0].T, centre.T))
        total += az.ess(chain[..., order].reshape(1, len(chain), -1), chain_axis=0, draw_axis=1)
    return float(total.min())
