"""The methods by which a fit and a sweep alike write their reports."""

from collections.abc import Iterable
from typing import Any

from mixtab.report.contents import Contents
from mixtab.writing import PathLike, require_suffix


class Reporting:
    """For a `FitResult` or a `SweepResult`. The writers load late, since matplotlib is slow to import."""

    def report(
        self: Any, path: PathLike, title: str | None = None, outcomes: Iterable[str] = (), *, df: Any = None
    ) -> None:
        """Write one self-contained HTML page: first for a manager, then for a statistician.

        Parameters
        ----------
        path : str or path
        title : str, optional
        outcomes : list of str
            Columns to report by cluster, as `describe` does.
        df : table, optional
            The table that has the outcomes, if the fitted one does not. A loaded fit has only the columns it uses.

        Examples
        --------
        >>> fit.report("segments.html", title="Our customers", outcomes=["churned"])  # doctest: +SKIP
        """
        from mixtab.report.page import write_page

        require_suffix(path, "The report is an HTML page (to_excel writes a workbook)", ".html", ".htm")
        write_page(path, Contents.of(self, title, outcomes, df))

    def to_excel(
        self: Any, path: PathLike, title: str | None = None, outcomes: Iterable[str] = (), *, df: Any = None
    ) -> None:
        """Write the report's tables as a workbook, with an index against the whole table.

        The parameters are those of `report`.

        Examples
        --------
        >>> fit.to_excel("segments.xlsx", outcomes=["churned"])  # doctest: +SKIP
        """
        from mixtab.report.workbook import write_workbook

        require_suffix(path, "The workbook is in Excel's present format", ".xlsx")
        write_workbook(path, Contents.of(self, title, outcomes, df))
