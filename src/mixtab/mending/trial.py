"""A quick fit of a changed model: its mode, on the rows that the checks use."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtab.checks import Checks, run_checks
from mixtab.checks.replicates import MOST_ROWS
from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.families import Family
from mixtab.inference.climb import Climber, Mode
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.inference.spurious import SpuriousGains
from mixtab.mending.changes import Changes, changed_encoding, log_widths, recoded_table
from mixtab.model.model import Model
from mixtab.posterior.draws import Draws
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.relabel import order_by_share

_STEPS = 150
_TOLERANCE = 0.02  # log units; a mend must gain hundreds of times as much
_SEARCH_WORK = 100_000  # rows x parents, beyond which fresh starts would take many times as long as all the rest


@dataclass(frozen=True, eq=False)
class Trial:
    posterior: Posterior  # of a single point
    whole: Table  # every distinct row of the fit, since a new family must hold them all
    membership: np.ndarray
    score: float  # the log-probability of the rows, less the BIC's price for the parameters
    has_unseen_rows: bool = False  # the fit keeps only a sample, so even `whole` is not the whole table

    @classmethod
    def of(cls, posterior: Posterior) -> "Trial":
        """The fit's own model, with its own clusters."""
        job = _job(posterior.model, Dataset.of(posterior.data.unweighted(MOST_ROWS)), posterior.cores)
        membership = posterior.membership_of(job.data.table)
        trial = _fitted(job, posterior.data.distinct, posterior.draws.flat.mean(0), membership, search=False)
        return replace(trial, has_unseen_rows=posterior.totals is not None)

    def changed(self, changes: Changes, start: "Trial", search: bool) -> "Trial":
        """This model with the changes, fitted from the clusters of `start`; with `search`, from fresh starts too."""
        old, data = self.model, self.posterior.data
        encoding = changed_encoding(old.encoding, changes, self.whole)
        whole = recoded_table(old.encoding, encoding, self.whole)
        model = Model.resolve(encoding, whole, old.k, old.concentration, old.membership)
        data = replace(data, distinct=recoded_table(old.encoding, encoding, data.distinct))
        point = model.carried_over(start.model, start.posterior.draws.flat[0])
        trial = _fitted(_job(model, data, self.posterior.cores), whole, point, start.membership, search)
        return replace(trial, has_unseen_rows=self.has_unseen_rows)

    def held_at(self, membership: np.ndarray) -> "Trial":
        """With the parameters that suit these clusters, and not those that it would choose itself."""
        climber = Climber(_job(self.model, self.posterior.data, 1).density.evaluator())
        point = climber.m_step(membership, np.zeros(self.model.size), _STEPS, _TOLERANCE).point
        posterior = replace(self.posterior, draws=Draws("em", point[None, None]))
        return replace(self, posterior=posterior, membership=membership)

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def table(self) -> Table:
        return self.posterior.data.table

    @property
    def families(self) -> dict[str, Family]:
        return {name: part.family for name, part in self.model.columns.items()}

    @cached_property
    def owners(self) -> dict[str, str]:
        """The schema's entry for each clustered column."""
        return {source.name: name for name, part in self.model.columns.items() for source in part.column.modelled}

    @cached_property
    def checks(self) -> Checks:
        return run_checks(self.posterior)


def price_of_parameter(table: Table) -> float:
    return float(np.log(max(table.weights.sum(), 8)) / 2)


def _job(model: Model, data: Dataset, cores: int) -> Job:
    return Job(model, data, np.random.default_rng(0), cores)


def _fitted(job: Job, whole: Table, point: np.ndarray, membership: np.ndarray, search: bool) -> Trial:
    model, table, evaluator = job.model, job.data.table, job.density.evaluator()
    climber = Climber(evaluator)
    point = climber.m_step(membership, point, _STEPS // 5, 10 * _TOLERANCE).point
    point = climber.climb(point, _STEPS, _TOLERANCE).point
    if search and len(table) * sum(len(part.parents) for part in model.columns.values()) < _SEARCH_WORK:
        point = Search(job).run([point])[0][0].point
    # One seed and one order of clusters, so that a model gets the same checks whichever fit it is reached from.
    point = order_by_share(model, table, point[None])[0]
    membership = evaluator.predict(point)[1]
    (mode,) = SpuriousGains(job.density).discount(evaluator, [Mode(0.0, point, sizes=table.weights @ membership)])
    score = evaluator.log_likelihood(point) - mode.discount - model.size * price_of_parameter(table)
    score += sum(log_widths(part, table) for part in model.columns.values())
    return Trial(Posterior(model, job.data, Draws("em", point[None, None]), 0, job.cores), whole, membership, score)
