"""Carries out what a schema leaves to be found: which columns to share, and which depend on which."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtab.choosing.dependence import DependenceFinder, Descriptions
from mixtab.choosing.selection import select_columns
from mixtab.choosing.structure import with_options
from mixtab.data.dataset import Dataset
from mixtab.limits import available_cores
from mixtab.model.model import Model
from mixtab.schema import Schema
from mixtab.threads import one_blas_thread


class Resolved(NamedTuple):
    model: Model
    mode: np.ndarray | None = None  # where the search for dependence has found it already
    descriptions: Descriptions | None = None


def resolve(schema: Schema, model: Model, data: Dataset, cores: int | None = None) -> Resolved:
    cores = cores or available_cores()
    with one_blas_thread():
        return with_dependence(schema, with_selection(schema, model, data, [model.k], cores), data, cores)


def with_selection(schema: Schema, model: Model, data: Dataset, ks: list[int], cores: int) -> Model:
    """One selection serves every K, so that their clusters rest on the same columns."""
    if not schema.select or not (shared := select_columns(model, data, ks, cores).shared):
        return model
    return with_options(model, data.table, {name: {"shared": True} for name in shared})


def with_dependence(schema: Schema, model: Model, data: Dataset, cores: int) -> Resolved:
    searched = tuple(name for name in ("related", "select") if getattr(schema, name))
    if not schema.related:
        return Resolved(replace(model, searched=searched))
    finder = DependenceFinder(model, data, cores)
    found = finder.describe(model.k)
    model, mode = finder.for_whole_table(finder.loosened(found.chosen)) if found.chosen.structure else (model, None)
    return Resolved(replace(model, searched=searched), mode, found)


def spelt_out(schema: Schema, model: Model) -> Schema:
    """The schema that declares this model, with nothing left to find."""
    if not (schema.related or schema.select):
        return schema
    found = {
        name: schema[name].with_options(**{key: part.family.options.get(key) for key in ("given", "slopes", "shared")})
        for name, part in model.columns.items()
    }
    return Schema(found, related=False, select=False, reasons=schema.reasons, skipped=schema.skipped)
