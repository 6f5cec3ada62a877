"""One case: why it scored as it did, and how it would score otherwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from deepfm_core.explain.attribution import Attribution
from deepfm_core.explain.sentences import chance, percent, shown
from deepfm_core.figures.branches import stacked
from deepfm_core.figures.style import (
    ACCENT,
    CATEGORICAL,
    DOWN,
    GREY,
    PART_COLOURS,
    PART_NAMES,
    UP,
    figure,
    hover,
    named_axis,
    rows_axis,
    text,
)  # fmt: skip
from deepfm_core.metrics import log_odds, sigmoid
from deepfm_core.model.model import Model

_LOG_ODDS = {"title": "Effect on the score (log-odds)"}


def explanation(model: Model, result: Attribution, case: Mapping[str, Any], most: int = 9) -> go.Figure:
    """From `dfm.attribute`: the steps from the typical row to the first row explained, whose cells are `case`."""
    parts = pd.DataFrame({name: getattr(result, name).iloc[0] for name in ("values", "fm", "deep", "errors")})
    parts.index = pd.Index([f"{model.label(column)}: {shown(str(case[column]))}" for column in parts.index])
    parts = parts.iloc[np.argsort(-parts["values"].abs().to_numpy(), kind="stable")]
    if len(parts) > most:
        rest = parts.iloc[most - 1 :]
        parts = pd.concat(
            [parts.iloc[: most - 1], rest.sum().to_frame(f"{len(rest)} smaller ones").T.assign(errors=0.0)]
        )
    # Lengths are log-odds, which add up and rank the columns; the labels are probabilities, which a reader knows.
    path = result.baseline + np.append(0, parts["values"].cumsum())
    final, noun = float(result.logit.iloc[0]), model.words.noun
    steps = {
        "type": "bar",
        "orientation": "h",
        "y": 1 + np.arange(len(parts)),
        "base": path[:-1],
        "x": parts["values"],
        "width": 0.62,
        "marker": {"color": np.where(parts["values"] > 0, UP, DOWN)},
        "text": [f"to {percent(reached)}" for reached in sigmoid(path[1:])],
        "textposition": "outside",
        "cliponaxis": False,
        **hover(
            f"<b>{text(name)}</b><br>{row['values']:+.3f} log-odds"
            + (f" ± {row['errors']:.3f}" if row["errors"] else "")
            + f"<br>FM {row['fm']:+.3f}, DNN {row['deep']:+.3f}"
            for name, row in parts.iterrows()
        ),
    }
    ends = {
        "type": "scatter",
        "mode": "markers+text",
        "x": [path[0], final],
        "y": [0, len(parts) + 1],
        "text": [f"<b>{percent(sigmoid(logit))}</b>" for logit in (path[0], final)],
        "textposition": "middle right",
        "marker": {"size": 13, "color": [GREY, ACCENT]},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    pad = max(np.ptp(path), 0.1) * 0.28
    x = {"title": text(chance(model.words), 60), **_probability_axis(path.min() - pad, path.max() + pad)}
    y = rows_axis([f"Typical {noun}", *parts.index, f"This {noun}"], most=34)
    return figure([_links(path), steps, ends], x=x, y=y, height=min(150 + 36 * len(parts), 400), margin_r=30)


def _probability_axis(low: float, high: float) -> dict[str, Any]:
    """An axis in log-odds, with round probabilities as its ticks."""
    even = sigmoid(np.linspace(low, high, 9)[1::2])
    edge = np.minimum(even, 1 - even)
    for digits in (1, 2, 3):
        rounded = np.array([float(f"{x:.{digits}g}") for x in edge])
        ticks = np.unique(np.where(even > 0.5, 1 - rounded, rounded))
        if len(ticks) >= 3:
            break
    return {
        "range": [low, high],
        "tickvals": log_odds(ticks),
        "ticktext": [f"{100 * x:.6g}%" for x in ticks],
        "tickangle": 0,
    }


def terms_waterfall(terms: pd.DataFrame, most: int = 14) -> go.Figure:
    """From `dfm.terms_of`: every term of the formula, the smallest in groups, adding up to the logit."""
    large = terms["value"].abs().rank(ascending=False, method="first") <= most
    rows = []
    for part, members in terms.groupby("part", sort=False):
        small = members[~large[members.index]] if (~large[members.index]).sum() > 1 else members.iloc[:0]
        own = members.drop(small.index).sort_values("value", key=np.abs, ascending=False)
        rows += own.to_numpy().tolist()
        if len(small):
            rows.append(
                [f"{len(small)} smaller {'pairs' if part == 'pairwise' else 'fields'}", part, small["value"].sum()]
            )
    table = pd.DataFrame(rows, columns=terms.columns)
    path = np.append(0, table["value"].cumsum())
    traces = [_links(path[1:])] + [
        {
            "type": "bar",
            "orientation": "h",
            "y": some.index,
            "base": path[some.index],
            "x": some["value"],
            "width": 0.7,
            "name": PART_NAMES[str(part)],
            "marker": {"color": PART_COLOURS[str(part)]},
            "text": [f"{v:+.3f}" for v in some["value"]],
            "textposition": "outside",
            "cliponaxis": False,
            **hover(map(text, some["term"])),
        }
        for part, some in table.groupby("part", sort=False)
    ]
    total = {
        "type": "scatter",
        "mode": "markers+text",
        "x": path[-1:],
        "y": [len(table)],
        "showlegend": False,
        "hoverinfo": "skip",
        "text": [f"<b>{path[-1]:+.3f} = {percent(sigmoid(path[-1]))}</b>"],
        "textposition": "middle right",
        "cliponaxis": False,
        "marker": {"size": 13, "color": ACCENT},
    }
    pad = np.ptp(path) * 0.18 + 0.01
    x = {"title": "Running total (log-odds)", "range": [path.min() - pad, path.max() + 1.5 * pad]}
    y = rows_axis([*table["term"], "Logit"], most=36)
    return figure([*traces, total], x=x, y=y, height=140 + 24 * len(table), barmode="overlay", showlegend=True)


def fm_and_dnn(model: Model, result: Attribution, most: int = 15) -> go.Figure:
    """From `dfm.attribute`: each column's value for the first row, as its FM part and its DNN part."""
    table = pd.DataFrame({"pairwise": result.fm.iloc[0], "deep": result.deep.iloc[0]})
    table = table.loc[result.values.iloc[0].abs().nlargest(most).index].rename(index=model.label)
    names = {"pairwise": "FM (single values and pairs)", "deep": "DNN"}
    return stacked(table, names, PART_COLOURS | {"pairwise": ACCENT}, _LOG_ODDS, "{:+.3f}")


def side_by_side(model: Model, values: dict[str, "pd.Series[float]"], most: int = 12) -> go.Figure:
    """Named sets of attributions, such as two cases or two methods."""
    table = pd.DataFrame(values)
    table = table.loc[table.abs().max(axis=1).nlargest(most).index].rename(index=model.label)
    colours = dict(zip(values, CATEGORICAL, strict=False))
    return stacked(table, {name: text(name) for name in values}, colours, _LOG_ODDS, "{:+.3f}", "group")


def sweep(model: Model, table: pd.DataFrame) -> go.Figure:
    """From `dfm.sweep`."""
    name = str(table.index.name)
    table = table if model.schema.fields[model.schema.position(name)].ordered else table.sort_values("probability")
    bars = {
        "type": "bar",
        "y": table["probability"],
        "marker": {"color": np.where(table["current"], ACCENT, "rgba(130,134,145,0.5)")},
        **hover(
            f"<b>{text(value)}</b><br>{percent(row['probability'])}<br>{row['rows']:,} training rows"
            for value, row in table.iterrows()
        ),
    }
    x = named_axis(table.index, most=18, title=f"{text(model.label(name))} (its own value is in colour)")
    return figure([bars], x=x, y={"title": text(chance(model.words), 42), "tickformat": ".1~%"}, height=360)


def _links(path: Any) -> dict[str, Any]:
    """Thin lines that carry the running total from each row to the next."""
    at = np.arange(len(path), dtype=float)
    x, y = np.column_stack([path, path, path * np.nan]).ravel(), np.column_stack([at, at + 1, at]).ravel()
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "line": {"color": GREY, "width": 0.7},
        "hoverinfo": "skip",
        "showlegend": False,
    }
