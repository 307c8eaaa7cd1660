"""The report as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from mixtab.analysis.paragraph import methods_paragraph
from mixtab.display import checks
from mixtab.display.blocks import STYLE, Block
from mixtab.overview import fits, sweeps
from mixtab.overview.dependence import links
from mixtab.plots import criteria, dependence, flow, importance, items, pairs, ppc, profiles
from mixtab.plots.map import plot_map
from mixtab.report import summary, tables
from mixtab.report.contents import Contents
from mixtab.writing import PathLike, replacing

_PLOTS = (
    criteria.plot_criteria,
    dependence.plot_dependence,
    items.plot_items,
    flow.plot_flow,
    importance.plot_importance,
    pairs.plot_pairs,
    plot_map,
    ppc.plot_ppc,
    profiles.plot_profiles,
)
_DPI = 150
_CSS_DPI = 96


def write_page(path: PathLike, contents: Contents) -> None:
    templates = Environment(loader=PackageLoader("mixtab.report"), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"blocks": _blocks, "image": _image}
    templates.globals |= {"fits": fits, "sweeps": sweeps, "checks": checks, "summary": summary, "tables": tables}
    templates.globals |= {plot.__name__: plot for plot in _PLOTS} | {
        "links": links,
        "methods_paragraph": methods_paragraph,
    }
    page = templates.get_template("report.html").render(
        contents=contents, fit=contents.fit, sweep=contents.sweep, style=Markup(STYLE), version=version("mixtab")
    )
    with replacing(path) as draft:
        draft.write_text(page.lstrip(), encoding="utf-8")


def _blocks(blocks: Block | Iterable[Block]) -> Markup:
    """Blocks escape their own text."""
    return Markup("\n".join(block.html() for block in (blocks if isinstance(blocks, Iterable) else [blocks])))


def _image(figure: Figure, description: str) -> Markup:
    # PNG needs no fonts of the reader, and does not let anyone read a row's coordinates off the map.
    figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    return Markup('<img alt="{}" width="{}" src="data:image/png;base64,{}">').format(
        description, round(figure.get_figwidth() * _CSS_DPI), base64.b64encode(png.getvalue()).decode()
    )
