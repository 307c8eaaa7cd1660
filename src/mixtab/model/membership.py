"""Membership parts: the probability of each cluster before a row's clustered columns are seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt

from mixtab.families.base import Tensor, Terms
from mixtab.families.parameters import Parameter
from mixtab.families.priors import Prior

MEMBERSHIPS: dict[str, type["Membership"]] = {}
BASELINE, COEFFICIENT = "baseline_share", "standard_coefficient"


@dataclass(frozen=True)
class Membership:
    """The same shares for every row.

    For another kind, subclass this, write `parameters` and `log_odds`, and give an instance to
    `Mixture(membership=)`. The terms of its `columns` reach it in standard deviations, or as centred indicators of
    levels; a missing cell counts as the column's mean.
    """

    columns: tuple[str, ...] = ()
    is_normalised: ClassVar[bool] = True  # its log odds are log-probabilities already

    def __init__(self, columns: Iterable[str] = ()) -> None:
        object.__setattr__(self, "columns", tuple(columns))

    def __init_subclass__(cls) -> None:
        cls.is_normalised = vars(cls).get("is_normalised", False)
        MEMBERSHIPS[cls.__name__] = cls

    def parameters(self, terms: tuple[str, ...], concentration: float) -> dict[str, Parameter]:
        """By their names in the posterior, given the names of the columns' terms."""
        return {"share": shares(concentration)}

    def _log_odds(self, design: Tensor, share: Tensor) -> Terms:
        return [(1, pt.log(share))]

    log_odds: ClassVar[Any] = _log_odds
    """From the design (row, 1, term) and the parameters by name, pairs of a statistic and a factor by cluster."""

    def reported(self, scales: np.ndarray, **parameters: np.ndarray) -> dict[str, np.ndarray]:
        """Further quantities by draw, term and cluster. `scales` has the size of each term's unit."""
        return {}


class Covariates(Membership):
    """A multinomial logit. The baseline shares are those at the covariates' means."""

    def parameters(self, terms: tuple[str, ...], concentration: float) -> dict[str, Parameter]:
        coefficients = Parameter(Prior.default("ZeroSumNormal", sigma=2.0), levels=terms, clusters="zero-sum")
        return {BASELINE: shares(concentration), COEFFICIENT: coefficients}

    def log_odds(self, design: Tensor, baseline_share: Tensor, standard_coefficient: Tensor) -> Terms:
        return [(1, pt.log(baseline_share)), (design, standard_coefficient.T)]

    def reported(self, scales: np.ndarray, **parameters: np.ndarray) -> dict[str, np.ndarray]:
        return {"coefficient": parameters[COEFFICIENT] / scales[:, None]}


MEMBERSHIPS[Membership.__name__] = Membership


def shares(concentration: float) -> Parameter:
    return Parameter(Prior.default("Dirichlet", a=concentration), clusters="zero-sum")
