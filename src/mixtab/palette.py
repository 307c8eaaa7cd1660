"""The colours of the clusters, shared by the displays, the plots and the report."""

import colorsys

# Okabe and Ito's colours without their pale yellow, then Paul Tol's muted ones.
_COLOUR_BLIND_SAFE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
    "#777777",
    "#aa4499",
)
_LIGHTNESSES = (0.30, 0.62, 0.45)
_GOLDEN_TURN = 0.381966


def colour(position: int) -> str:
    """In hex. There is one for every position, however large."""
    if position < len(_COLOUR_BLIND_SAFE):
        return _COLOUR_BLIND_SAFE[position]
    # No larger set is safe by hue alone, so neighbours also differ in lightness.
    lightness = _LIGHTNESSES[position % len(_LIGHTNESSES)]
    channels = colorsys.hls_to_rgb(position * _GOLDEN_TURN % 1, lightness, 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
