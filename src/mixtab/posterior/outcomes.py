"""Each row's likelihood and memberships under a PyMC model to which a user has added observed variables.

Whatever form those have, the derivative of the log-likelihood by a row's `log_joint` is the row's memberships. So
nothing is assumed of them but that they use `log_joint` or `membership`.
"""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.errors import DataError, SchemaError
from mixtab.model.model import Model
from mixtab.model.pymc_model import LOG_JOINT, OBSERVED

_VALUES = 4_000_000  # draws x rows x clusters held at once
_SMALLEST = 1e-300
_UNRELATED = -1


def outcome_terms(extended: pm.Model) -> dict[str, TensorVariable]:
    """The log-likelihoods that the user added, and that depend on a row's cluster or have one value a row."""
    terms = {
        rv.name: pm.logp(rv, extended.rvs_to_values[rv], warn_rvs=False)
        for rv in extended.observed_RVs
        if rv.name != OBSERVED
    }
    terms |= {potential.name: potential for potential in extended.potentials}
    return {
        name: term
        for name, term in terms.items()
        if _is_by_row(extended, name) or extended[LOG_JOINT] in ancestors([term], [extended[LOG_JOINT]])
    }


def _is_by_row(extended: pm.Model, name: str) -> bool:
    return tuple(extended.named_vars_to_dims.get(name, ()))[:1] == ("row",)


class Outcomes:
    def __init__(self, extended: pm.Model, model: Model, table: Table, trace: xr.Dataset) -> None:
        self._model, self._table = model, table
        log_joint, terms = extended[LOG_JOINT], outcome_terms(extended)
        used = set(ancestors(terms.values(), [log_joint, *extended.free_RVs]))
        free = [rv for rv in extended.free_RVs if rv in used]
        if absent := [rv.name for rv in free if rv.name not in trace]:
            raise DataError(f"The draws have no {absent[0]!r}. Keep all the model's free variables when you sample.")
        self._draws = [trace[rv.name].to_numpy().reshape(-1, *trace[rv.name].shape[2:]) for rv in free]
        gradient = pt.grad(pt.add(*(term.sum() for term in terms.values())), log_joint, disconnected_inputs="ignore")
        self._evaluate = pytensor.function(
            [log_joint, *free],
            [gradient, *map(pt.atleast_1d, terms.values())],
            "FAST_COMPILE",
            on_unused_input="ignore",
        )
        self._units = [
            self._units_of(position, name, _is_by_row(extended, name)) for position, name in enumerate(terms)
        ]

    def _units_of(self, position: int, name: str, is_by_row: bool) -> np.ndarray:
        """The unit that each value of a term belongs to.

        Without a dimension to tell, move the units whose numbers have some bit set, and see which values follow.
        """

        def term(moved: np.ndarray) -> np.ndarray:
            log_joint = np.outer(moved[self._table.unit_of_row], np.arange(1.0, self._model.k + 1))
            with np.errstate(all="ignore"):
                return self._evaluate(log_joint, *(draws[-1] for draws in self._draws))[1 + position]

        units = np.arange(len(self._table.first_rows))
        still = term(0 * units)
        if is_by_row:
            return self._table.unit_of_row.repeat(still.size // len(self._table))
        found = np.zeros(still.size, int)
        for bit in range(max(int(units[-1]).bit_length(), 1)):
            with_bit, without = ((term(units >> bit & 1 == side) != still).ravel() for side in (1, 0))
            if (with_bit & without).any():
                raise SchemaError(
                    f"A value of {name!r} depends on several rows' clusters, so no row has a likelihood of its own. "
                    "Give one value a row, and leave the sum to PyMC."
                )
            found |= with_bit << bit
        return np.where(with_bit | without, found, _UNRELATED)

    def by_draw(self, points: np.ndarray, cores: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Log-likelihoods by row, and memberships by row and cluster. Each row has its unit's."""
        table, step = self._table, max(_VALUES // (len(self._table) * self._model.k), 1)
        for start in range(0, len(points), step):
            parts = predict(self._model, table, points[start : start + step], lambda p, _: p, cores, each_draw=True)
            log_likelihoods = np.hstack([part.log_likelihood for part in parts])
            memberships = np.concatenate([part.membership for part in parts], axis=1)
            for draw, of_mixture in enumerate(zip(log_likelihoods, memberships, strict=True), start):
                yield self._with_outcomes(draw, *of_mixture)

    def _with_outcomes(self, draw: int, log_likelihood: np.ndarray, membership: np.ndarray) -> tuple:
        table, n_units = self._table, len(self._table.first_rows)
        log_joint = np.log(np.maximum(membership, _SMALLEST)) + log_likelihood[:, None]
        with np.errstate(all="ignore"):
            gradient, *terms = self._evaluate(log_joint, *(draws[draw] for draws in self._draws))
        added = np.sum(
            [
                np.bincount(units[units >= 0], term.ravel()[units >= 0], n_units)
                for units, term in zip(self._units, terms, strict=True)
            ],
            axis=0,
        )
        shift = np.column_stack([np.bincount(table.unit_of_row, by_row) for by_row in gradient.T])[table.unit_of_row]
        weights = np.where(table.weights > 0, table.weights, 1.0)
        membership = membership + shift / weights[:, None]
        if not (membership > -1e-6).all() or not np.allclose(membership.sum(1), 1):
            raise SchemaError(
                "The added variables do not make one likelihood with the mixture. Give each row, or unit, one term "
                "such as pm.Mixture(w=model['membership'], ...) that covers all its outcomes, times its weight if any."
            )
        return log_likelihood + added[table.unit_of_row] / weights, membership.clip(0, 1)
