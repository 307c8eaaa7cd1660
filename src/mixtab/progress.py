"""One progress bar for a fit or a whole sweep, in a terminal or a notebook."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import TqdmWarning


@dataclass(frozen=True)
class Progress:
    """A stretch of the bar. Call it with the fraction of that stretch done, and what is going on."""

    show: Callable[[float, str], None] | None = None
    start: float = 0.0
    end: float = 1.0
    prefix: str = ""

    def __call__(self, fraction: float, text: str) -> None:
        if self.show:
            self.show(self._at(fraction), self.prefix + text)

    def part(self, start: float, end: float, prefix: str = "") -> "Progress":
        return Progress(self.show, self._at(start), self._at(end), self.prefix + prefix)

    def _at(self, fraction: float) -> float:
        return self.start + min(fraction, 1.0) * (self.end - self.start)


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Progress]:
    if not enabled:
        yield Progress()
        return
    # Without ipywidgets a notebook gets the text bar, which is no cause for a warning.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from tqdm.auto import tqdm

    layout = "{percentage:3.0f}% |{bar}| {elapsed} {desc:<40}"
    with tqdm(total=1.0, bar_format=layout, mininterval=0.1 if sys.stderr.isatty() else 1, miniters=0) as bar:

        def show(fraction: float, text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update(max(min(fraction, 0.999) - bar.n, 0))

        yield Progress(show)
        bar.n, bar.desc = 1.0, "done"
