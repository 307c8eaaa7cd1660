"""The posterior of a fit that was saved without its table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.data.table import is_missing
from mixtab.errors import DataError
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import Quantity, with_shares
from mixtab.posterior.uncertainty import Uncertainty


def needs_rows() -> DataError:
    return DataError(
        "This needs the fitted rows, and the fit was saved without them (data=False). It can score a table that "
        "you pass, as in fit.predict(df); for the rest, load the fit that was saved with its data."
    )


class NoRows(Dataset):
    """Stands where the fitted rows would be, so that whatever needs them says so."""

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # what pickle, copy and notebooks ask of any object
            raise AttributeError(name)
        raise needs_rows()

    def __repr__(self) -> str:
        return "NoRows()"


@dataclass(frozen=True, eq=False, kw_only=True)
class PosteriorWithoutRows(Posterior):
    mean_shares: np.ndarray | None  # by draw, where they are an average over the rows and not a parameter
    intervals_need_rows: bool  # under EM or a survey's design
    incomplete: tuple[str, ...]
    representative: np.ndarray

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        return super().uncertainty if self.intervals_need_rows else None

    @cached_property
    def quantities(self) -> list[Quantity]:
        shares = self.values["share"] if self.mean_shares is None else self.mean_shares
        return with_shares(self.model, shares, self.values)


def incomplete_columns(posterior: Posterior) -> tuple[str, ...]:
    """Those that some fitted row lacked."""
    if isinstance(posterior, PosteriorWithoutRows):
        return posterior.incomplete
    return tuple(name for name, values in posterior.data.distinct.values.items() if is_missing(values).any())
