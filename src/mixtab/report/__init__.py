"""One self-contained HTML page on a fit, to send on. It holds no rows of the table and no paths."""

import base64
import io
import os
from collections.abc import Iterable
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from mixtab.display import checks
from mixtab.display.blocks import STYLE, Block
from mixtab.overview import fits, sweeps
from mixtab.plots import criteria, flow, importance, pairs, ppc, profiles
from mixtab.plots.map import plot_map
from mixtab.report import tables
from mixtab.results.fit import FitResult
from mixtab.results.sweep import SweepResult
from mixtab.writing import replacing

_PLOTS = (
    criteria.plot_criteria,
    flow.plot_flow,
    importance.plot_importance,
    pairs.plot_pairs,
    plot_map,
    ppc.plot_ppc,
    profiles.plot_profiles,
)
_DPI = 150
_CSS_DPI = 96


def write_report(path: str | os.PathLike[str], fit: FitResult, sweep: SweepResult | None = None) -> None:
    """With the `sweep` that the fit came from, the page also covers the choice of K."""
    templates = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"blocks": _blocks, "image": _image}
    templates.globals |= {"fits": fits, "sweeps": sweeps, "checks": checks, "tables": tables, "style": Markup(STYLE)}
    templates.globals |= {plot.__name__: plot for plot in _PLOTS}
    with replacing(path) as temporary:
        page = templates.get_template("report.html").render(fit=fit, sweep=sweep, version=version("mixtab"))
        temporary.write_text(page.lstrip(), encoding="utf-8")


def _blocks(blocks: Block | Iterable[Block]) -> Markup:
    """Blocks escape their own text."""
    return Markup("\n".join(block.html() for block in (blocks if isinstance(blocks, Iterable) else [blocks])))


def _image(figure: Figure, description: str) -> Markup:
    # PNG needs no fonts of the reader, and does not let anyone read a row's coordinates off the map.
    figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
    return Markup('<img alt="{}" width="{}" src="data:image/png;base64,{}">').format(
        description, round(figure.get_figwidth() * _CSS_DPI), base64.b64encode(png.getvalue()).decode()
    )
