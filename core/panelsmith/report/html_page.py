"""Lay sections out as one HTML page that needs no network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio
from jinja2 import Environment, StrictUndefined
from plotly.offline import get_plotlyjs

PAGE_WIDTH, PAGE_HEIGHT = 700, 900


@dataclass(frozen=True)
class Section:
    """All text is plain. `figures` come with their captions."""

    title: str
    lead: str = ""
    text: Sequence[str] = ()
    points: Sequence[str] = ()
    figures: Sequence[tuple[go.Figure, str]] = ()
    tables: Sequence[pd.DataFrame] = ()


def fill_template(name: str, filters: dict[str, Any], **values: Any) -> str:
    """One of this package's templates, with every value escaped."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(filters)
    template = files("panelsmith.report").joinpath(name).read_text(encoding="utf-8")
    return environment.from_string(template).render(**values)


def render_sections(title: str, sections: Sequence[Section]) -> str:
    filters = {"drawn": _drawn, "heading": _heading, "cell": _cell}
    return fill_template(
        "report.html", filters, title=title, sections=sections, plotly=get_plotlyjs()
    )


def _drawn(figure: go.Figure, name: str) -> str:
    drawn = figure.to_dict()  # Updating the figure itself would validate all of it again.
    layout = drawn["layout"]
    layout["margin"]["r"] = max(layout["margin"].get("r", 0), 30)
    layout |= {"width": PAGE_WIDTH, "height": min(layout["height"], PAGE_HEIGHT)}
    layout["template"] = pio.templates["plotly_white"].to_plotly_json()
    config = {"displaylogo": False, "toImageButtonOptions": {"format": "svg", "filename": name}}
    return pio.to_html(
        drawn, config, full_html=False, include_plotlyjs=False, validate=False, div_id=name
    )


def _heading(name: str) -> str:
    words = name.replace("_", " ")
    return words[:1].upper() + words[1:]


def _cell(value: Any) -> object:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if pd.isna(value):
        return ""
    return f"{value:.2f}" if isinstance(value, float | np.floating) else value
