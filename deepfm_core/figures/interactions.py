"""Heatmaps of interactions: field × field, and value × value."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from deepfm_core.data.keys import Floats, Ints
from deepfm_core.explain.interactions import PairTable
from deepfm_core.explain.sentences import percent, plural
from deepfm_core.figures.style import (
    GREY,
    SEQUENTIAL,
    UP,
    colour_bar,
    figure,
    hover,
    named_axis,
    rows_axis,
    signed,
    text,
)
from deepfm_core.model.model import Model

MOST_FIELDS = 12
MOST_VALUES = 24


def field_heatmap(
    model: Model, strengths: pd.DataFrame, view: str, chosen: tuple[str, str] | None = None, most: int = MOST_FIELDS
) -> go.Figure:
    """From `dfm.interactions`. A click reports `customdata`: the two fields' positions in `model.fields`."""
    ranked = strengths.sort_values(view, ascending=False)[["field_a", "field_b"]].to_numpy().ravel()
    kept = list(dict.fromkeys([*(chosen or ()), *ranked]))[:most]
    names = [name for name in model.fields if name in kept]
    pairs = strengths[strengths["field_a"].isin(names) & strengths["field_b"].isin(names)]
    a, b = (pd.Index(names).get_indexer(pd.Index(pairs[side])) for side in ("field_a", "field_b"))
    z = np.full((len(names), len(names)), np.nan)
    z[b, a] = pairs[view]
    labels, positions = [model.label(name) for name in names], np.array([model.fields.index(name) for name in names])
    cells: dict[str, Any] = {
        "type": "heatmap",
        "z": z[1:, :-1],
        "colorscale": SEQUENTIAL,
        "zmin": 0,
        "zmax": max(pairs[view].max(), 0.05),
        "xgap": 2,
        "ygap": 2,
        "hoverinfo": "skip",
        "showscale": len(names) > MOST_FIELDS,
        "colorbar": colour_bar("Typical size (log-odds)"),
    }
    # A heatmap reports no clicks, so invisible points lie over its cells.
    targets = {
        "type": "scatter",
        "mode": "markers" if len(names) > 9 else "markers+text",
        "text": [f"{x:.2f}".removeprefix("0") for x in pairs[view]],
        "textfont": {"color": np.where(pairs[view] > 0.8 * cells["zmax"], "#ffffff", GREY), "weight": 600},
        "x": a,
        "y": b - 1,
        "customdata": positions[np.column_stack([a, b])].tolist(),
        "marker": {"symbol": "square", "size": max(280 / len(names), 12), "color": "rgba(0,0,0,0)"},
        **hover(
            f"{text(labels[i])} × {text(labels[j])}<br>{z[j, i]:.2f} log-odds<br>Click to open"
            for i, j in zip(a, b, strict=True)
        ),
    }
    shapes = []
    if chosen:
        i, j = sorted(map(names.index, chosen))
        shapes = [
            {
                "type": "rect",
                "x0": i - 0.5,
                "x1": i + 0.5,
                "y0": j - 1.5,
                "y1": j - 0.5,
                "line": {"color": UP, "width": 3},
            }
        ]
    x = named_axis(
        labels[:-1], most=18, range=[-0.5, len(names) - 1.5], **({"tickangle": -90} if len(names) > 7 else {})
    )
    return figure(
        [cells, targets],
        x=x,
        y=rows_axis(labels[1:], most=18),
        height=max(410, 130 + 17 * len(names)),
        shapes=shapes,
        hoverdistance=-1 if len(names) < 4 else 20,
    )


def value_heatmap(
    model: Model,
    pair: PairTable | pd.DataFrame,
    *,
    unseen: bool = False,
    also: tuple[tuple[str, ...], tuple[str, ...]] = ((), ()),
    planted: pd.DataFrame | None = None,
) -> go.Figure:
    """From `dfm.interaction_table`. Ordered fields keep their order; others are clustered.

    With `planted`, that table is drawn in the pair's place, in the same order and on the same scale.
    """
    pair = PairTable("", pair, None, None) if isinstance(pair, pd.DataFrame) else pair
    names = [str(pair.effect.index.name), str(pair.effect.columns.name)]
    supported = pair.effect if pair.rows is None else pair.effect.where(pair.rows != 0)
    down, across = (
        _arrange(model, name, table, extra)
        for name, table, extra in zip(names, (supported, supported.T), also, strict=True)
    )
    z = (pair.effect if unseen else supported).loc[down, across].to_numpy()
    rows, rate = (
        np.full(z.shape, np.nan) if t is None else t.loc[down, across].to_numpy(float) for t in (pair.rows, pair.rate)
    )
    # A few wild cells of one or two rows should not set the scale for the rest.
    scale = signed(z[rows >= 20] if (rows >= 20).any() else z)
    if planted is not None:
        z = planted.reindex(index=down, columns=across).to_numpy()
    labels, words = [text(model.label(name), 40) for name in names], model.words

    floor = model.schema.fields[0].floor

    def line(i: int, j: int) -> str:
        support = "Support unknown" if pair.rows is None else f"{rows[i, j]:,.0f} {text(words.nouns)}"
        support = f"Under {floor} rows" if floor > 1 and rows[i, j] == 0 else support
        seen = "" if np.isnan(rate[i, j]) else f", of which {percent(rate[i, j])} {text(plural(words))}"
        return f"<b>{text(down[i])}</b> and <b>{text(across[j])}</b><br>{z[i, j]:+.2f} log-odds<br>{support}{seen}"

    cells = {
        "type": "heatmap",
        "z": z,
        "colorscale": scale["colorscale"],
        "zmin": scale["cmin"],
        "zmax": scale["cmax"],
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "colorbar": colour_bar("← lowers · raises the score → (log-odds)"),
        "hovertext": [["" if np.isnan(z[i, j]) else line(i, j) for j in range(len(across))] for i in range(len(down))],
        "hovertemplate": "%{hovertext}<extra></extra>",
    }
    i, j = np.nonzero((rows == 0) & unseen)
    marks = {
        "type": "scatter",
        "mode": "markers",
        "x": j,
        "y": i,
        "hoverinfo": "skip",
        "marker": {"symbol": "x-thin", "size": 5, "line": {"color": GREY, "width": 1}},
    }
    x = named_axis(
        across,
        most=18,
        title=labels[1],
        range=[-0.5, len(across) - 0.5],
        **({"tickangle": -90} if len(across) > 16 else {}),
    )
    return figure(
        [cells, marks], x=x, y=rows_axis(down, most=22, title=labels[0]), height=max(410, 130 + 15 * len(down))
    )


def _arrange(model: Model, name: str, table: pd.DataFrame, also: tuple[str, ...]) -> list[str]:
    """Which of a table's rows to show, and in what order."""
    field = model.schema.fields[model.schema.position(name)]
    common = field.names[field.commonest(MOST_VALUES + 8 * field.ordered, also)]
    shown = [value for value in common if value in table.index]
    if field.ordered or len(shown) < 3:
        return shown
    return [shown[i] for i in _cluster(table.loc[shown].fillna(0).to_numpy())]


def _cluster(rows: Floats) -> Ints:
    from scipy.cluster.hierarchy import leaves_list, linkage

    return np.asarray(leaves_list(linkage(rows, "average", optimal_ordering=True)))
