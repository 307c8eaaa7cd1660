"""The few columns that best recover a row's cluster, and how well they do on rows that played no part in the choice."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.display.wording import percent, printable
from mixtab.errors import SchemaError
from mixtab.inference.job import Job
from mixtab.inference.search import climb_from
from mixtab.posterior.draws import evenly
from mixtab.posterior.membership import mean_membership
from mixtab.posterior.posterior import Posterior
from mixtab.short_form.questions import answered_by, askable, only, questions_of
from mixtab.short_form.selection import select
from mixtab.threads import one_blas_thread

_ROWS, _DRAWS, _FOLDS = 4_000, 50, 5


@dataclass(frozen=True, eq=False)
class ShortForm:
    """To use it: `fit.predict(df[form.columns], absent="missing")`."""

    columns: list[str]  # the most telling first
    accuracy: float  # the share of held-out rows that go to the same cluster as with all columns
    by_cluster: pd.Series  # the same for each cluster's rows
    baseline: float  # the accuracy of always naming the largest cluster

    def __repr__(self) -> str:
        return (
            f"Short form: {printable(', '.join(self.columns))}\nIt recovers the cluster of {percent(self.accuracy)} "
            f"of held-out rows; always naming the largest gets {percent(self.baseline)}."
        )


def short_form(posterior: Posterior, names: pd.Index, n: int) -> ShortForm:
    """Cross-validated: each fold fits the parameters and chooses the columns again, without its own rows."""
    model, questions = posterior.model, questions_of(posterior.model)
    if model.k == 1:
        raise SchemaError("With one cluster there is nothing to recover. Ask a fit with k=2 or more for a short form.")
    if n > (most := len(askable(questions))):
        raise SchemaError(f"n={n} is more than the fit's {most} columns. Ask for that many or fewer.")
    table = posterior.data.unweighted(_ROWS)
    points = posterior.draws.flat[evenly(len(posterior.draws.flat), _DRAWS)]
    folds = (posterior.rng(30).permutation(len(table.first_rows)) % _FOLDS)[table.unit_of_row]
    full, short = list[np.ndarray](), list[np.ndarray]()
    with one_blas_thread():
        for fold in np.unique(folds):
            training, held_out = table.take(folds != fold), table.take(folds == fold)
            point = _refitted(posterior, points, training)
            form = only(held_out, answered_by(questions, select(model, training, point, n)))
            for clusters, rows in ((full, held_out), (short, form)):
                clusters.append(mean_membership(model, rows, point, posterior.cores).argmax(1)[rows.first_rows])
        chosen = select(model, table, points, n)
    truth = np.concatenate(full)
    recovered = pd.Series(truth == np.concatenate(short), name="accuracy")
    by_cluster = recovered.groupby(truth).mean().reindex(range(model.k)).set_axis(names)
    columns = list(dict.fromkeys(name for question in chosen for name in question.columns))
    return ShortForm(columns, float(recovered.mean()), by_cluster, float(np.bincount(truth).max() / len(truth)))


def _refitted(posterior: Posterior, points: np.ndarray, rows: Table) -> np.ndarray:
    """The mode for these rows alone, climbed from the fit's own memberships so that the clusters keep their order."""
    job = Job(
        posterior.model, Dataset.of(replace(rows, weights=np.ones(len(rows)))), posterior.rng(31), posterior.cores
    )
    start = mean_membership(posterior.model, job.density.table, points, posterior.cores)
    return climb_from(job, [start])[0].point[None]
