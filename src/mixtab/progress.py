"""One progress bar for a fit or a whole sweep, in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape

from tqdm import tqdm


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
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    with (_notebook_bar if hasattr(shell, "kernel") else _terminal_bar)() as show:
        yield Progress(show)


@contextmanager
def _terminal_bar() -> Iterator[Callable[[float, str], None]]:
    layout = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, mininterval=0.1 if sys.stderr.isatty() else 10, miniters=0) as bar:

        def show(fraction: float, text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update(max(min(fraction, 0.999) - bar.n, 0))

        yield show
        bar.n, bar.desc = 1.0, "done"


@contextmanager
def _notebook_bar() -> Iterator[Callable[[float, str], None]]:
    # Plain HTML: tqdm's notebook bar needs ipywidgets, and shows nothing in a stored notebook.
    from IPython.display import display

    started = shown = time.monotonic()

    def bundle(fraction: float, text: str) -> dict[str, str]:
        text = f"{text} ({time.monotonic() - started:.0f} s)"
        return {"text/html": f'<progress value="{fraction:.3f}"></progress> {escape(text)}', "text/plain": text}

    handle = display(bundle(0, "starting"), raw=True, display_id=True)

    def show(fraction: float, text: str) -> None:
        nonlocal shown
        if time.monotonic() - shown > 0.2:
            shown = time.monotonic()
            handle.update(bundle(fraction, text), raw=True)

    yield show
    handle.update(bundle(1, "done"), raw=True)
