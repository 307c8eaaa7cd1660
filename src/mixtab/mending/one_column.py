"""Fits one column alone, with every row's cluster held, which takes milliseconds.

By the argument behind EM, what a change gains here is the least that it gains in the whole model.
"""

import numpy as np

from mixtab.data.encoding import Encoding
from mixtab.data.table import Table
from mixtab.engine.density import Density
from mixtab.errors import DataError, SchemaError
from mixtab.families.observed import Observed
from mixtab.inference.climb import Climber
from mixtab.mending.changes import Changes, changed_column, log_widths, recoded
from mixtab.mending.trial import Trial, price_of_parameter
from mixtab.model.columns import ColumnPart
from mixtab.model.membership import Membership
from mixtab.model.model import Model
from mixtab.model.regressors import Regressor

_STEPS = 80
_TOLERANCE = 0.02


class ColumnScores:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._families = trial, trial.families
        self._cells = trial.model.encoding.cells(trial.table)
        self._known: dict[tuple, float] = {}

    def score(self, name: str, changes: Changes) -> float:
        """The column's log-probability under these changes, less the BIC's price; -inf if they are refused."""
        family = changes.get(name, self._families[name])
        parents = [self._trial.owners.get(parent) for parent in family.given]
        key = (name, family, *(changes.get(parent, self._families[parent]).bare() for parent in parents if parent))
        if key not in self._known:
            try:
                self._known[key] = self._fit(name, changes)
            except (DataError, SchemaError):
                self._known[key] = -np.inf
        return self._known[key]

    def _fit(self, name: str, changes: Changes) -> float:
        trial, weights = self._trial, self._trial.table.weights
        old = trial.model.columns[name].column
        column = changed_column(old, changes.get(name, old.family), trial.whole)
        values = recoded(old, column, trial.table.values[name])
        parents = {parent: self._as_parent(parent, changes) for parent in column.family.given}
        regressors = tuple(regressor for regressor, _ in parents.values())
        part = ColumnPart.resolve(column, Observed.of(values, weights, column.levels), regressors, False)
        model = Model(Encoding((column,)), {name: part}, Membership(()), (), 1.0, trial.model.k)
        inputs = {parent: cells for parent, (_, cells) in parents.items()}
        table = Table({name: values}, weights, np.full(len(weights), np.nan), inputs)
        evaluator = Density(model, table).evaluator()
        point = Climber(evaluator).m_step(trial.membership, np.zeros(model.size), _STEPS, _TOLERANCE).point
        with evaluator.frozen(trial.membership):
            found = evaluator.log_likelihood(point) + log_widths(part, table)
        return found - model.size * price_of_parameter(table) if np.isfinite(found) else -np.inf

    def _as_parent(self, name: str, changes: Changes) -> tuple[Regressor, np.ndarray]:
        """A parent enters on the scale of its own family, so a change to that reaches its children."""
        trial, cells, family = self._trial, self._cells[name], None
        if name not in trial.owners:
            source = trial.model.encoding.inputs[name]
        else:
            old = trial.model.columns[trial.owners[name]].column
            column = changed_column(old, family := changes.get(old.name, old.family), trial.whole)
            source = next(source for source in column.modelled if source.name == name)
            cells = cells if column.sources == old.sources else recoded(old, column, trial.table.values[old.name])
        return Regressor.of(source, Observed.of(cells, trial.table.weights), family), cells
