"""The figure that every plot is drawn on. It is laid out in inches, since layout engines are slow with many axes."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from mixtab.plots.fonts import FONT, font_families
from mixtab.plots.text import BOLD, SIZE, width_of, wrap

INK, MUTED, GREY, FAINT = "#22272e", "#5c6570", "#c3c9d0", "#f1f3f5"
ACCENT, ALERT = "#24476b", "#b3261e"  # no cluster has either
MARGIN = 0.25
_TITLE_SIZE = 13
_LINE = 1.4 / 72  # inches of line for each point of size
_STYLE: dict[Any, Any] = {
    "font.family": FONT,
    "font.size": SIZE,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place spares matplotlib measuring every axis
    "grid.color": FAINT,
    **dict.fromkeys(["text.color", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    "axes.labelcolor": MUTED,
}

type Key = Sequence[tuple[Artist, str]]


class Page(Figure):
    """A title, a note on how to read the figure and a legend, above a body that holds the axes."""

    body_height: float

    @classmethod
    def headed(cls, width: float, height: float, title: str, notes: Sequence[str], key: Key = ()) -> "Page":
        """`width` and `height` are the body's."""
        title = wrap(title, width, _TITLE_SIZE * BOLD)
        note = wrap(" ".join(filter(None, notes)), min(width, 11.5))
        note_top = MARGIN + (title.count("\n") + 1) * _TITLE_SIZE * _LINE + 0.04
        key_top = note_top + (note.count("\n") + 1) * SIZE * _LINE + 0.08
        widths = [width_of(label) + 0.45 for _, label in key]
        across = max(len(key) if sum(widths) <= width else int(width / max(widths)), 1)
        key_lines = -(-len(key) // across)
        total = key_top + key_lines * 0.2 + 0.15 + height + MARGIN
        page = cls(figsize=(width + 2 * MARGIN, total), dpi=110)
        FigureCanvasAgg(page)
        page.body_height, left = height, MARGIN / page.get_figwidth()
        page.suptitle(title, x=left, y=1 - MARGIN / total, ha="left", size=_TITLE_SIZE, weight="bold")
        page.text(left, 1 - note_top / total, note, va="top", color=MUTED, linespacing=1.35, gid="note")
        if key:
            # Labels are set afterwards, because a legend drops those that begin with an underscore.
            legend = page.legend(
                [handle for handle, _ in key],
                ["label"] * len(key),
                loc="upper left",
                bbox_to_anchor=(left, 1 - key_top / total),
                ncols=-(-len(key) // key_lines),
                frameon=False,
                borderpad=0,
                borderaxespad=0,
                handlelength=1.4,
                handletextpad=0.5,
                columnspacing=1.6,
            )
            for text, (_, label) in zip(legend.get_texts(), key, strict=True):
                text.set_text(label)
        return page

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Axes at a place measured from the body's top left corner."""
        across, down = self.get_size_inches()
        bottom = MARGIN + self.body_height - top - height
        return self.add_axes(((MARGIN + left) / across, bottom / down, width / across, height / down))

    def set_layout_engine(self, layout: Any = None, **options: Any) -> None:
        """Each save resets the engine, and None would bring in the user's default, which warns here."""
        super().set_layout_engine(layout or "none", **options)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """On its own white, since a dark style would put the dark text on black."""
        super().savefig(*arguments, **{"facecolor": "auto", **options})

    def show(self, warn: bool = True) -> None:
        """Open the figure in a window and wait until that is closed; in a notebook, display it."""
        from matplotlib import pyplot

        host, own = pyplot.figure(figsize=tuple(self.get_size_inches()), dpi=self.dpi), self.canvas
        host.canvas.figure = self
        self.set_canvas(host.canvas)
        try:
            pyplot.show(block=True)
        finally:
            host.canvas.figure = host
            self.set_canvas(own)
            pyplot.close(host)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Jupyter knows how to display figures only once pyplot has made one."""
        self.savefig(image := io.BytesIO(), format="png", dpi=144)
        return image.getvalue(), {"width": round(self.get_figwidth() * 90)}


def styled[**P](plot: Callable[P, Page]) -> Callable[P, Figure]:
    """Draws in mixtab's style whatever the user's is, and stores in each text the fonts that it needs."""

    @wraps(plot)
    def draw(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.style.context(["default", _STYLE]):
            page = plot(*args, **kwargs)
            texts = page.findobj(Text)
        foreign = [text for text in texts if not text.get_text().isascii()]
        families = font_families()
        for text in foreign:
            text.set_fontfamily(families)
        return page

    return draw


def message_page(title: str, note: str) -> Page:
    """In place of a figure that would show nothing."""
    page = Page.headed(7, 0.1, title, [note])
    bare(page.panel(0, 0, 7, 0.1))  # Jupyter skips a figure without axes
    return page


def dot(colour: str, **style: Any) -> Line2D:
    """A marker for a legend."""
    return Line2D([], [], color=colour, **{"marker": "o", "linestyle": "", **style})


def bare(axes: Axes) -> Axes:
    """Without frame or tick marks."""
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set(xticks=[], yticks=[])
    return axes
