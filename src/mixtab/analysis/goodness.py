"""The fit of a model of labels to their cross-table: G², Pearson's chi-square, and a simulated p-value."""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.special import chdtrc

from mixtab.analysis.displayed import Displayed, p_text
from mixtab.analysis.resampling import simulated_p_value
from mixtab.analysis.saturated import can_complete, saturated_probabilities, sizes_of, subtables
from mixtab.data.dataset import Dataset
from mixtab.display.blocks import Block, Paragraph
from mixtab.display.wording import counted, listed
from mixtab.errors import SchemaError
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.methods import maximum_likelihood
from mixtab.inference.search import Search
from mixtab.posterior.posterior import Posterior

_DENSE = 5  # rows for each cell, from which the chi-square distribution can be trusted


@dataclass(frozen=True, repr=False)
class GoodnessOfFit(Displayed):
    """Observed against expected counts of the patterns of answers, at the maximum likelihood.

    Attributes
    ----------
    g2, chi2, df
        The likelihood ratio and Pearson statistics, and their degrees of freedom.
    p_value
        Of G², among `replicates` tables simulated from the model and fitted again. Small is a bad fit.
    asymptotic_p_value
        Of G² by the chi-square distribution; NaN where the table is too sparse for that, or is a survey's.
    assumes_mcar
        True where rows lack too many cells to sum over them. Each pattern of missing cells then has a cross-table of
        its own, and the test is also of their being missing completely at random.
    """

    g2: float
    chi2: float
    df: int
    p_value: float
    asymptotic_p_value: float
    replicates: int
    assumes_mcar: bool

    def blocks(self) -> list[Block]:
        verdict = "The model does not reproduce the table" if self.p_value < 0.05 else "There is no sign of misfit"
        return [
            Paragraph(f"G² = {self.g2:,.2f}, chi-square = {self.chi2:,.2f}, df = {self.df:,}", "title"),
            Paragraph(
                f"{verdict}: {p_text(self.p_value)}, from {counted(self.replicates, 'simulated table')}.",
                "warning" if self.p_value < 0.05 else "good",
            ),
            *[Paragraph("The test is also of cells' being missing completely at random.", "hint")] * self.assumes_mcar,
        ]


def goodness_of_fit(posterior: Posterior, count: int) -> GoodnessOfFit:
    model, data = posterior.model, posterior.data
    if numbers := [column.name for column in model.encoding.columns if not column.levels]:
        raise SchemaError(f"G² needs every column to be labels, unlike {listed(numbers)}. Use fit.check() instead.")
    if model.encoding.unit or model.encoding.labels:
        raise SchemaError("G² is for rows that stand alone, without unit= or labels=. Use fit.check() instead.")
    point, rng = maximum_likelihood(posterior).flat[0], posterior.rng(22)
    encoding, table = model.encoding, data.table
    by_missing = not can_complete(encoding, table)

    def statistics(job: Job, point: np.ndarray) -> tuple[float, float]:
        counts, saturated = job.data.table.weights, saturated_probabilities(encoding, job.data.table, by_missing)
        ratios = np.log(saturated) - job.density.evaluator().predict(point)[0]
        # The expected counts of all cells add up to the rows, so the empty ones need no visit.
        return max(2 * float(counts @ ratios), 0.0), max(float(counts @ np.expm1(ratios)), 0.0)

    def refitted_g2(replicate: Dataset) -> float:
        job = Job(model, replicate, rng, 1)
        return statistics(job, Search(job, TRACE_OF_PRIOR).refit(point).point)[0]

    g2, chi2 = statistics(Job(model, data, rng, posterior.cores), point)
    p_value, used = simulated_p_value(g2, refitted_g2, model, data, point, count, rng, posterior.cores)
    firsts, whole = table.take(subtables(table, by_missing)[1]), prod(len(c.levels) for c in encoding.columns)
    cells = int(sizes_of(encoding, firsts, missing=False).sum()) if by_missing else whole * len(firsts)
    df = cells - len(firsts) - model.size
    is_dense = data.sampling.is_simple and df > 0 and data.n_observations >= _DENSE * cells
    return GoodnessOfFit(g2, chi2, df, p_value, float(chdtrc(df, g2)) if is_dense else np.nan, used, by_missing)
