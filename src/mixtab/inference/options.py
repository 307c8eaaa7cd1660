"""The options of a fit, checked before any work begins."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.errors import DataError, SchemaError, did_you_mean
from mixtab.limits import MAX_FULL_RANK, MAX_STORED_DRAWS
from mixtab.model.model import Model


@dataclass(frozen=True)
class Options:
    method: str = "nuts"
    seed: Any = None
    draws: int = 1000
    chains: int = 4
    tune: int = 150
    target_accept: float = 0.75
    rank: str = "auto"
    cores: int | None = None
    starts: int | None = None

    def checked(self) -> "Options":
        """The same, with a seed."""
        require_choice("method", self.method, ("nuts", "advi", "em"))
        require_choice("rank", self.rank, ("auto", "full", "mean-field"))
        for name, least in (("draws", 4), ("chains", 1), ("tune", 10)):
            require_whole(name, getattr(self, name), least)
        for name in ("cores", "starts"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1)
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            raise SchemaError(f"target_accept={self.target_accept!r} must lie between 0 and 1.")
        if self.seed is None or isinstance(self.seed, np.random.Generator):
            return replace(self, seed=int(np.random.default_rng(self.seed).integers(2**62)))
        return replace(self, seed=require_whole("seed", self.seed, 0))

    def require_room(self, model: Model, data: Dataset) -> None:
        if (count := max(data.n_observations, len(data.table.first_rows))) < model.k:
            what = "units" if model.encoding.unit else "rows"
            raise DataError(f"The table has {count:g} {what} with values, fewer than k={model.k}. Use a smaller k.")
        stored = {"nuts": self.chains * self.draws, "advi": self.draws, "em": 1}[self.method] * model.size
        if stored > MAX_STORED_DRAWS:
            raise SchemaError(
                f"The draws of {model.size:,} parameters would be {stored:,} numbers; the limit is "
                f"{MAX_STORED_DRAWS:,}. Take fewer draws or chains, or use method='em'."
            )
        if self.method == "advi" and self.rank == "full" and model.size > MAX_FULL_RANK:
            raise SchemaError(
                f"Full-rank ADVI takes up to {MAX_FULL_RANK:,} parameters, not {model.size:,}; use rank='auto'."
            )


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SchemaError(f"{name}={value!r} must be one of {list(choices)}.{did_you_mean(value, choices)}")


def require_whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise SchemaError(f"{name}={value!r} must be a whole number from {least}.")
    return int(value)
