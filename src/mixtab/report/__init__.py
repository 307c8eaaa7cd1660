"""One self-contained HTML page on a fit, to send on. It holds no rows of the table and no paths."""

import base64
import io
import os
from collections.abc import Iterable
from importlib.metadata import version
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mixtab.display import checks, fits, sweeps
from mixtab.display.blocks import STYLE, Block
from mixtab.files import replacing
from mixtab.report import tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mixtab.fit import Fit
    from mixtab.sweeps import Sweep

_DPI = 150
_CSS_DPI = 96


def write_report(path: str | os.PathLike[str], fit: "Fit", sweep: "Sweep | None" = None) -> None:
    """With the `sweep` that the fit came from, the page also covers the choice of K."""
    templates = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"blocks": _blocks, "image": _image}
    templates.globals |= {"fits": fits, "sweeps": sweeps, "checks": checks, "tables": tables, "style": Markup(STYLE)}
    with replacing(path) as temporary:
        page = templates.get_template("report.html").render(fit=fit, sweep=sweep, version=version("mixtab"))
        temporary.write_text(page.lstrip(), encoding="utf-8")


def _blocks(blocks: Block | Iterable[Block]) -> Markup:
    """Blocks escape their own text."""
    return Markup("\n".join(block.html() for block in (blocks if isinstance(blocks, Iterable) else [blocks])))


def _image(figure: "Figure", description: str) -> Markup:
    # PNG needs no fonts of the reader, and does not let anyone read a row's coordinates off the map.
    figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
    return Markup('<img alt="{}" width="{}" src="data:image/png;base64,{}">').format(
        description, round(figure.get_figwidth() * _CSS_DPI), base64.b64encode(png.getvalue()).decode()
    )
