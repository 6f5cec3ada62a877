"""The model as a whole: the base rate, what matters, and what each value does."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from deepfm_core.explain.sentences import chance, percent, plural
from deepfm_core.figures.style import ACCENT, FAINT, GREY, ON_TOP, UP, figure, hover, named_axis, rows_axis, text
from deepfm_core.metrics import log_odds, sigmoid
from deepfm_core.model.model import Model


def base_rate(model: Model, rate: float) -> go.Figure:
    """A dot per row in a hundred, or in a thousand where the outcome is rare."""
    across, down = (10, 10) if 0.02 <= rate <= 0.98 else (40, 25)
    dots, words = np.arange(across * down), model.words
    positive = dots < round(rate * len(dots))
    names = f"{positive.sum():,} in {len(dots):,} {words.nouns} {plural(words)}", f"the other {(~positive).sum():,}"
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": dots[chosen] % across,
            "y": -(dots[chosen] // across),
            "name": text(name),
            "marker": {"color": colour, "size": 22 if down == 10 else 7},
            "hoverinfo": "skip",
        }
        for chosen, name, colour in zip((positive, ~positive), names, (UP, FAINT), strict=True)
    ]
    return figure(
        traces,
        x={"visible": False},
        y={"visible": False, "scaleanchor": "x"},
        height=380,
        showlegend=True,
        legend=ON_TOP | {"x": 0.5, "xanchor": "center"},
    )


def importance(model: Model, table: pd.DataFrame, most: int = 12) -> go.Figure:
    """From `dfm.importance`."""
    table = table.head(most)
    labels = [model.label(str(name)) for name in table.index]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": table["share"],
        "marker": {"color": ACCENT},
        "text": [f"{share:.0%}" for share in table["share"]],
        "textposition": "outside",
        "cliponaxis": False,
        **hover(
            f"{text(name)}<br>moves the score by {size:.2f} log-odds on average"
            for name, size in zip(labels, table["importance"], strict=True)
        ),
    }
    x = {"title": "Share of influence on the score", "tickformat": ".0%", "range": [0, table["share"].max() * 1.2]}
    return figure([bars], x=x, y=rows_axis(labels), height=min(110 + 40 * len(table), 350))


def effects(model: Model, table: pd.DataFrame, planted: "pd.Series[float] | None" = None) -> go.Figure:
    """From `dfm.effects`: the model's score per value, beside the observed rate and the rows behind it."""
    field = model.schema.fields[model.schema.position(str(table.index.name))]
    table = table if field.ordered else table.sort_values("effect")
    at, joined = np.arange(len(table)), table.index.isin(field.values) & field.ordered
    lines = hover(
        f"<b>{text(name)}</b><br>Model, typical case: {percent(row['probability'])} ({row['effect']:+.2f} log-odds)"
        + ("" if np.isnan(row["observed"]) else f"<br>Observed: {percent(row['observed'])}")
        + f"<br>{row['rows']:,.0f} rows"
        for name, row in table.iterrows()
    )
    dots = {"type": "scatter", "mode": "markers", "x": at, **lines}
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": at[joined],
            "y": table["probability"][joined],
            "line": {"color": ACCENT},
            "showlegend": False,
            "hoverinfo": "skip",
        },
        dots | {"y": table["probability"], "name": "Model, typical case", "marker": {"color": ACCENT, "size": 8}},
        {
            "type": "bar",
            "x": at,
            "y": table["rows"],
            "yaxis": "y2",
            "name": "Rows",
            "marker": {"color": FAINT},
            **lines,
        },
    ]
    if table["observed"].notna().any():
        seen = table["observed"].where(table["rows"] >= 20)
        traces.insert(
            2, dots | {"y": seen, "name": "Observed, all rows", "marker": {"color": GREY, "symbol": "circle-open"}}
        )
    if planted is not None:
        keys = [field.points[field.values.index(name)] if field.points else name for name in table.index]
        true = sigmoid(log_odds(table["probability"]) - table["effect"] + planted.reindex(keys).to_numpy())
        traces.append(
            dots
            | {
                "y": true,
                "name": "Planted",
                "marker": {"color": UP, "symbol": "x-thin", "line": {"color": UP, "width": 1.5}},
            }
        )
    x = named_axis(table.index, most=18, every=-(-len(table) // 20) if field.ordered else 1, anchor="y2")
    y = {
        "title": text(chance(model.words), 42),
        "tickformat": ".1~%",
        "domain": [0.15, 1],
        "rangemode": "tozero" if table["probability"].min() < 0.5 else "normal",
    }
    return figure(
        traces,
        x=x,
        y=y,
        height=350,
        showlegend=True,
        yaxis2={"domain": [0, 0.11], "visible": False, "fixedrange": True},
    )
