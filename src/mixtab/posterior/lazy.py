"""Variables whose values are worked out only when they are read, as xarray does for those in a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


@dataclass(frozen=True, eq=False)
class _Computed(BackendArray):
    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[], np.ndarray]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda basic: self.compute()[basic]
        )

    def __deepcopy__(self, _: Any) -> "_Computed":
        return self


def lazy_variable(
    dims: Sequence[str], shape: Sequence[int], dtype: Any, compute: Callable[[], np.ndarray], attrs: dict | None = None
) -> xr.Variable:
    """`compute` must give the same array each time, and pickle."""
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Computed(tuple(shape), np.dtype(dtype), compute)), attrs)
