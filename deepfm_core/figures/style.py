"""Colours and layout that every chart shares. Greys are translucent, so they suit light and dark alike."""

import html
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import plotly.graph_objects as go

PART_COLOURS = {"bias": "#8b8f98", "linear": "#14a08f", "pairwise": "#8e6bd8", "deep": "#dba10e"}
PART_NAMES = {"bias": "Bias", "linear": "Single values", "pairwise": "Pairs", "deep": "DNN"}
UP, DOWN, ACCENT = "#e0632a", "#2f80d0", "#5b6ee1"
GREY, FAINT = "rgba(130,134,145,0.9)", "rgba(130,134,145,0.25)"
DIVERGING = [
    (0, "rgba(24,104,190,1)"), (0.25, "rgba(70,145,215,0.62)"), (0.5, "rgba(150,150,150,0.13)"),
    (0.75, "rgba(235,125,65,0.62)"), (1, "rgba(208,72,14,1)"),
]  # fmt: skip
SEQUENTIAL = [(0, "rgba(91,110,225,0.06)"), (0.65, "rgba(91,110,225,0.36)"), (1, "rgba(91,110,225,1)")]
CATEGORICAL = ("#5b6ee1", "#d65f9e", "#3aa7c9", "#79a838", "#b9763f", "#c94f4f", "#4d8f74", "#9a8fb5")
CONFIG = {"displaylogo": False, "showSendToCloud": False, "displayModeBar": False, "responsive": True}
ON_TOP = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}


def text(value: object, most: int = 200) -> str:
    """Users' text for a chart, where Plotly would otherwise read it as HTML."""
    plain = " ".join(str(value).split())
    if len(plain) > most:  # The end of a long value often tells it from the next.
        plain = f"{plain[: most - 1 - most // 4]}…{plain[-(most // 4) :]}"
    return html.escape(plain, quote=False)


def named_axis(names: Iterable[object], *, most: int = 28, every: int = 1, **axis: Any) -> dict[str, Any]:
    """An axis with a name at 0, 1, 2…; as positions, two names can never merge or be taken for numbers."""
    ticks = [text(name, most) for name in names]
    at = list(range(0, len(ticks), every))
    return {"tickmode": "array", "tickvals": at, "ticktext": ticks[::every], "showgrid": False, **axis}


def rows_axis(names: Iterable[object], **axis: Any) -> dict[str, Any]:
    """As `named_axis`, running down from the top."""
    names = list(names)
    return named_axis(names, range=[len(names) - 0.5, -0.5], **axis)


def hover(lines: Iterable[str]) -> dict[str, Any]:
    return {"hovertext": list(lines), "hovertemplate": "%{hovertext}<extra></extra>"}


def colour_bar(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": title, "side": "right"}, "thickness": 10, "outlinewidth": 0, **more}


def signed(values: Any) -> dict[str, Any]:
    """The diverging scale for these values, centred on zero."""
    size = np.abs(np.asarray(values, dtype=float))
    reach = max(float(size[np.isfinite(size)].max(initial=0)), 0.1)  # So that noise stays pale.
    return {"colorscale": DIVERGING, "cmin": -reach, "cmax": reach}


def rule(axis: str, at: float) -> dict[str, Any]:
    """A dotted line across the chart, at a value of "x" or "y"."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": at, f"{axis}1": at, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", "line": {"color": GREY, "width": 1, "dash": "dot"}, **ends}


def figure(
    traces: list[dict[str, Any]], *, x: dict[str, Any], y: dict[str, Any], height: int = 400, **layout: Any
) -> go.Figure:
    def axis(given: dict[str, Any]) -> dict[str, Any]:
        title = {"text": given.get("title"), "standoff": 14}
        return (
            {"automargin": True, "zeroline": False, "gridcolor": FAINT, "fixedrange": True} | given | {"title": title}
        )

    if y.get("tickmode") == "array" and x.get("title"):  # Names down the side leave a phone little room for it.
        x = x | {"title": "<br>".join(textwrap.wrap(x["title"], 38, break_long_words=False))}
    base = {
        "xaxis": axis(x), "yaxis": axis(y), "height": height, "showlegend": False, "legend": ON_TOP,
        "margin": {"l": 8, "r": 8, "t": 12, "b": 8}, "hoverlabel": {"align": "left"},
    }  # fmt: skip
    return go.Figure(traces, base | layout)
