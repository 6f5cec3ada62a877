"""FM against DNN."""

import pandas as pd
import plotly.graph_objects as go

from deepfm_core.explain.branches import Branches, DeepOrders
from deepfm_core.figures.style import ACCENT, PART_COLOURS, PART_NAMES, figure, hover, rows_axis, text
from deepfm_core.model.model import Model

_SHARE = {"title": "Share of the score's variation", "tickformat": ".0%"}


def fm_against_dnn(result: Branches, most: int = 1500) -> go.Figure:
    """A dot per row. Both axes have one scale, so the wider spread is the larger part."""
    terms = result.terms.iloc[:: -(-len(result.terms) // most)]
    dots = {
        "type": "scatter", "mode": "markers", "x": terms["y_fm"].round(3), "y": terms["y_dnn"].round(3),
        "marker": {"color": ACCENT, "size": 5, "opacity": 0.4},
        "hovertemplate": "FM %{x:.2f}<br>DNN %{y:.2f}<extra></extra>",
    }  # fmt: skip
    x = {"title": "y<sub>FM</sub>: bias, single values and pairs (log-odds)"}
    return figure([dots], x=x, y={"title": "y<sub>DNN</sub> (log-odds)", "scaleanchor": "x"}, height=380)


def shares(result: Branches) -> go.Figure:
    names = ["Single values (linear)", "Pairs (pairwise)", "DNN (deep)"]
    return _bars(names, list(result.shares.values()), [PART_COLOURS[part] for part in result.shares], _SHARE)


def deep_orders(result: DeepOrders) -> go.Figure:
    names = ["Single fields", "Pairs", "Three or more"]
    axis = _SHARE | {"title": "Share of the DNN's own variation"}
    return _bars(names, list(result.shares.values()), [PART_COLOURS["deep"]] * 3, axis)


def shares_by_field(model: Model, result: Branches, most: int = 20) -> go.Figure:
    table = result.by_field.loc[result.by_field.sum(axis=1).nlargest(most).index]
    return stacked(table.rename(index=model.label), PART_NAMES, PART_COLOURS, _SHARE, "{:.1%}")


def stacked(
    table: pd.DataFrame,
    names: dict[str, str],
    colours: dict[str, str],
    x: dict[str, str],
    form: str,
    mode: str = "relative",
) -> go.Figure:
    """A bar per row of the table, with a piece per column."""
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "x": values,
            "name": names[str(part)],
            "marker": {"color": colours[str(part)]},
            **hover(f"{text(row)}<br>{names[str(part)]}: {form.format(value)}" for row, value in values.items()),
        }
        for part, values in table.items()
    ]
    height = 130 + (26 if mode == "relative" else 36) * len(table)
    return figure(
        traces,
        x=x | {"zeroline": True},
        y=rows_axis(table.index, most=36),
        height=height,
        barmode=mode,
        showlegend=True,
    )


def _bars(names: list[str], values: list[float], colours: list[str], x: dict[str, str]) -> go.Figure:
    bars = {
        "type": "bar", "orientation": "h", "x": values, "marker": {"color": colours}, "hoverinfo": "skip",
        "text": [f"{round(value, 2) + 0:.0%}" for value in values], "textposition": "outside", "cliponaxis": False,
    }  # fmt: skip
    reach = [min(values) - 0.15 if min(values) < -0.005 else 0, max(values) + 0.15]
    return figure([bars], x={**x, "range": reach}, y=rows_axis(names), height=190)
