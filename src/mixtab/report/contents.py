"""What a report is about, whether it becomes a page or a workbook."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mixtab.checks import Checks
from mixtab.data.frames import as_frame, as_names
from mixtab.display.wording import printable
from mixtab.errors import DataError
from mixtab.overview.fits import headline
from mixtab.posterior.describe import describe
from mixtab.results.fit import FitResult
from mixtab.results.sweep import SweepResult

_QUICK_TO_REFIT = 30_000  # distinct rows x parameters


def is_quick_to_refit(fit: FitResult) -> bool:
    """Whether a report can afford the parts that take further fits."""
    return len(fit.posterior.data.table) * fit.n_parameters <= _QUICK_TO_REFIT


@dataclass(frozen=True, eq=False)
class Contents:
    fit: FitResult
    sweep: SweepResult | None  # if several numbers of clusters were tried
    title: str
    outcomes: pd.DataFrame | None  # from `describe`

    @property
    def checks(self) -> Checks:
        """With tried mends if they are at hand or quick."""
        return self.fit.check(advice="advice" in self.fit.computed or is_quick_to_refit(self.fit))

    @classmethod
    def of(cls, result: FitResult | SweepResult, title: str | None, outcomes: Iterable[str], df: Any) -> "Contents":
        fit, sweep = (result.best, result) if isinstance(result, SweepResult) else (result, None)
        described = None
        if names := as_names(outcomes):
            frame = fit.frame if df is None else as_frame(df)
            try:
                described = describe(fit.posterior, frame, fit.frame, names, fit.clusters, 0.9)
            except DataError as error:
                if df is not None or set(names) <= set(frame.columns):
                    raise
                raise DataError(f"{error} If the outcomes are in another table, pass that as df=.") from None
        compared = sweep if sweep is not None and len(sweep.table) > 1 else None
        return cls(fit, compared, printable(str(title or headline(fit))), described)
