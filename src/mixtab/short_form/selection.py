"""Chooses questions one at a time, then swaps each for a better one, by how well they predict the memberships."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import log_softmax, ndtri

from mixtab.data.embedding import mid_ranks
from mixtab.data.table import Table, is_missing
from mixtab.model.model import Model
from mixtab.posterior.membership import mean_membership
from mixtab.short_form.questions import Question, answered_by, askable, questions_of

_CANDIDATES = 40  # of a wide table, only the questions that do best alone compete
_LEVELS = 8
_RIDGE = 0.02

type LogLikelihood = Callable[[Sequence[Question]], np.ndarray]  # by row and cluster


def select(model: Model, table: Table, points: np.ndarray, n: int) -> list[Question]:
    membership, questions = mean_membership(model, table, points, 1), questions_of(model)
    if model.has_dependence or any(q.entry is None or q.cell is not None for q in questions):
        log_likelihood = _discriminant(model, table, membership, questions)
    else:
        log_likelihood = _independent(model, table, points, questions)
    log_shares = np.log(membership.mean(0) + 1e-12)

    def score(subset: Sequence[Question]) -> float:
        # With a floor, or a few surprising rows would outweigh all the others.
        return (
            membership
            * np.maximum(log_softmax(log_likelihood(answered_by(questions, subset)) + log_shares, axis=1), -7)
        ).sum()

    def best_beside(kept: list[Question], among: list[Question]) -> Question:
        return max((q for q in among if q not in kept), key=lambda q: score([*kept, q]))

    def in_order(among: list[Question]) -> list[Question]:
        kept: list[Question] = []
        while len(kept) < n:
            kept.append(best_beside(kept, among))
        return kept

    candidates = sorted(askable(questions), key=lambda q: -score([q]))[: max(_CANDIDATES, 2 * n)]
    chosen = in_order(candidates)
    for place in range(n - 1):
        chosen[place] = best_beside(chosen[:place] + chosen[place + 1 :], candidates)
    return in_order(chosen)


def _independent(model: Model, table: Table, points: np.ndarray, questions: list[Question]) -> LogLikelihood:
    """The model's own, since each column adds its term whatever else is known."""
    means, terms = {name: draws.mean(0, keepdims=True) for name, draws in model.constrain(points).items()}, {}
    for question, (name, part) in zip(questions, model.columns.items(), strict=True):
        terms[question], seen = np.zeros((len(table), model.k)), ~is_missing(table.values[name])
        if seen.any():
            parameters = {key: draws[0] for key, draws in model.parameters_of(name, means).items()}
            terms[question][seen] = part.log_density(table.values[name][seen], parameters)
    return lambda subset: np.sum([terms[question] for question in subset], axis=0)


def _discriminant(model: Model, table: Table, membership: np.ndarray, questions: list[Question]) -> LogLikelihood:
    """A normal in each cluster stands in for the model, which would have to integrate out every column not asked."""
    features = {question: _features(model, question, table) for question in questions}
    weights = membership / (membership.sum(0) + 1e-12)

    def log_likelihood(subset: Sequence[Question]) -> np.ndarray:
        x = np.hstack([features[question] for question in subset])
        centred = x - (weights.T @ x)[:, None]  # cluster, row, feature
        own = (centred * weights.T[..., None]).mT @ centred
        covariance = (own + np.average(own, 0, membership.sum(0))) / 2 + _RIDGE * np.eye(x.shape[1])
        distances = (centred @ np.linalg.inv(covariance) * centred).sum(-1)
        return -(distances.T + np.linalg.slogdet(covariance)[1]) / 2

    return log_likelihood


def _features(model: Model, question: Question, table: Table) -> np.ndarray:
    """Normal scores of numbers, and indicators of the commonest levels. A missing cell is average."""
    values = question.values(table)
    if question.is_label:
        common = pd.Series(values).value_counts().index[:_LEVELS].to_numpy()
        features = np.where(
            np.isnan(values)[:, None], np.nan, 2.0 * (values[:, None] == common[: len(common) - 1 or 1])
        )
    else:
        if question.entry and values.ndim > 1:
            values = model.columns[question.entry].family.features(values, ())
        features = ndtri(np.apply_along_axis(mid_ranks, 0, values.reshape(len(values), -1)))
    return pd.DataFrame(features).pipe(lambda frame: frame - frame.mean()).fillna(0).to_numpy()
