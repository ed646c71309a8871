"""Colours, labels and layout that every figure shares.

Figures set no background or font colour, so they follow the page's light or dark theme.
"""

from __future__ import annotations

import html
from collections.abc import Sequence
from colorsys import rgb_to_hsv
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

BLUE, ORANGE, GREEN, VERMILION, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#8A8A8A"

# Okabe and Ito's palette. Each further colour is the farthest from grey and from all before it,
# in Oklab, among those of a middle lightness. Red against green counts least.
PALETTE = (
    *(BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", VERMILION),
    *("#991155", "#44EE66", "#AA44DD", "#665500", "#FF99FF", "#4433CC", "#22BB00", "#DD1166"),
    *("#880099", "#11CCAA", "#4488FF", "#006666", "#BB0000", "#CC77FF", "#995599", "#888800"),
    *("#FF8888", "#00EEEE", "#EECC77", "#99AA66", "#995555", "#0099BB", "#007700", "#6655EE"),
    *("#DD44BB", "#BBCC00", "#9977CC", "#FF4455", "#99CCFF", "#FF66DD", "#555588", "#667744"),
)
LONGEST_LABEL = 26
LEAST_HUE_GAP = 60


def type_colours(types: Sequence[str]) -> dict[str, str]:
    """One colour for each type. Pass all of `reference.types`, so that it never changes."""
    return dict(zip(types, cycle(PALETTE)))


def pair_colours(types: Sequence[str], first: str, second: str) -> tuple[str, str]:
    """The colours of two types that are set against each other, unless they look alike."""
    colours = type_colours(types)
    one, other = colours[first], colours[second]
    if _hues_apart(one, other) < LEAST_HUE_GAP:
        other = max(BLUE, ORANGE, key=lambda colour: _hues_apart(one, colour))
    return one, other


def _hues_apart(one: str, other: str) -> float:
    """In degrees around the colour wheel."""
    first, second = (rgb_to_hsv(*hex_to_rgb(colour))[0] for colour in (one, other))
    return 360 * min(abs(first - second), 1 - abs(first - second))


def escaped(text: object) -> str:
    """Users' text for a title, legend or hover label, where Plotly would render HTML."""
    return html.escape(str(text), quote=False)


def short(text: object, longest: int = LONGEST_LABEL) -> str:
    """Escaped text, cut in the middle if long: long names often differ only at their end."""
    text = str(text)
    if len(text) > longest:
        text = f"{text[: longest * 2 // 3 - 1]}…{text[-(longest // 3) :]}"
    return escaped(text)


def name_axis(names: Sequence[str], *, reverse: bool = False) -> dict[str, Any]:
    """An axis for data plotted at 0, 1, 2…, so that names such as "1" and "10" stay names."""
    ends = [-0.5, len(names) - 0.5]
    return {
        "tickmode": "array",
        "tickvals": list(range(len(names))),
        "ticktext": [short(name) for name in names],
        "tickfont": {"size": 12 if len(names) <= 40 else 9},
        "range": ends[::-1] if reverse else ends,
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
    }


def rows_height(rows: int, margin: int = 140) -> int:
    """The height in pixels that keeps every row's label legible."""
    return margin + max(rows * (26 if rows <= 20 else 18 if rows <= 40 else 11), 140)


def new_figure(*traces: Any, height: int = 380, **layout: Any) -> go.Figure:
    """A figure with tight margins."""
    margin = {"l": 10, "r": 10, "t": 30, "b": 10}
    return go.Figure(list(traces), {"height": height, "margin": margin, **layout})
