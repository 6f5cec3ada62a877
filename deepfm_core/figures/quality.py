"""How good a model is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from deepfm_core.explain.sentences import percent, plural
from deepfm_core.figures.style import ACCENT, DOWN, GREY, UP, figure, hover, named_axis, rows_axis, rule, text
from deepfm_core.model.model import Check, Model
from deepfm_core.settings import TITLES

_SHARE = {"tickformat": ".1~%", "rangemode": "tozero"}
_DOTTED = {"type": "scatter", "mode": "lines", "line": {"color": GREY, "dash": "dot", "width": 1}, "hoverinfo": "skip"}


def by_score(model: Model, groups: pd.DataFrame) -> go.Figure:
    """From `Evaluation.calibration`: what happened to the rows, from the lowest scores to the highest."""
    words, names = model.words, ["Lowest", *[""] * (len(groups) - 2), "Highest"][: len(groups)]
    bars = {
        "type": "bar",
        "y": groups["observed"],
        "marker": {"color": ACCENT},
        "text": [percent(x) for x in groups["observed"]],
        "textposition": "outside",
        "cliponaxis": False,
        **hover(
            f"{g.rows:,} rows<br>Predicted {percent(g.predicted)}<br>Observed {percent(g.observed)}"
            for g in _records(groups)
        ),
    }
    x = named_axis(
        names,
        title=text(f"{words.nouns.capitalize()} in equal groups, by score"),
        tickangle=0,
    )
    y = _SHARE | {"title": text(f"Share that {plural(words)}", 42), "range": [0, groups["observed"].max() * 1.15]}
    return figure([bars], x=x, y=y, height=340)


def roc(curves: pd.DataFrame) -> go.Figure:
    """This and the next two take `Evaluation.curves`. Dotted lines show what guessing would do."""
    start = pd.DataFrame({"false_alarms": [0.0], "recall": [0.0], "threshold": [1.0]})
    titles = "Negatives flagged (false alarm rate)", "Positives flagged (recall)"
    return _curve(pd.concat([start, curves]), "false_alarms", "recall", titles, [0, 1])


def precision_recall(curves: pd.DataFrame) -> go.Figure:
    titles = "Positives flagged (recall)", "Flagged rows that are positive (precision)"
    return _curve(curves, "recall", "precision", titles, [curves["precision"].iloc[-1]] * 2)


def lift(curves: pd.DataFrame) -> go.Figure:
    titles = "Rows flagged, highest scores first", "Times the base rate (lift)"
    return _curve(curves, "flagged", "lift", titles, [1, 1], {"ticksuffix": "×", "rangemode": "tozero"})


def calibration(groups: pd.DataFrame) -> go.Figure:
    top = float(groups[["predicted", "observed"]].to_numpy().max()) * 1.1
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": groups["predicted"],
        "y": groups["observed"],
        "marker": {"color": ACCENT, "size": 8},
        "error_y": {"array": groups["margin"], "color": GREY, "thickness": 1, "width": 0},
        "hovertemplate": "Predicted %{x:.1%}<br>Observed %{y:.1%}<extra></extra>",
    }
    x, y = _SHARE | {"title": "Predicted chance"}, _SHARE | {"title": "Observed rate (dotted: equal)"}
    return figure([_DOTTED | {"x": [0, top], "y": [0, top]}, dots], x=x, y=y, height=340)


def slices(table: pd.DataFrame, overall: float, most: int = 20) -> go.Figure:
    """From `Evaluation.slices`."""
    table = table.dropna(subset="auc").head(most)
    lines = (
        f"<b>{text(s.Index)}</b><br>AUC {s.auc:.3f} ± {s.auc_margin:.3f}<br>{s.rows:,} rows" for s in _records(table)
    )
    chart = _intervals(
        table.index, table["auc"], table["auc_margin"], ACCENT, lines, "AUC (95% range; dotted: all rows)", overall
    )
    return chart.update_xaxes(autorangeoptions={"clipmin": -0.02, "clipmax": 1.02})


def comparison(table: pd.DataFrame) -> go.Figure:
    """From `Comparison.table`."""
    colours = table["verdict"].map({"better": UP, "worse": DOWN}).fillna(GREY)
    reference = TITLES[table.index[table["verdict"] == "reference"][0]]
    lines = (f"AUC {row.auc:.4f}<br>{row.verdict}" for row in _records(table))
    title = text(f"AUC minus {reference}'s (95% range)")
    return _intervals(
        table.index.map(TITLES), table["difference"].fillna(0), table["margin"].fillna(0), colours, lines, title, 0
    )


def training_curves(history: Sequence[Check]) -> go.Figure:
    epochs = [check.epoch for check in history]
    traces = [
        {"type": "scatter", "mode": "lines+markers", "x": epochs, "y": [getattr(check, loss) for check in history],
         "name": name, "line": {"color": colour}, "marker": {"size": 5}}
        for loss, name, colour in (("train_loss", "Training rows", GREY), ("valid_loss", "Validation rows", ACCENT))
    ]  # fmt: skip
    x, y = {"title": "Passes over the rows (epochs)", "rangemode": "tozero"}, {"title": "Log loss (lower is better)"}
    return figure(traces, x=x, y=y, height=300, showlegend=True)


def _curve(
    table: pd.DataFrame, x: str, y: str, titles: tuple[str, str], guessing: list[float], look: dict[str, str] = _SHARE
) -> go.Figure:
    line = {
        "type": "scatter", "mode": "lines", "x": table[x], "y": table[y], "line": {"color": ACCENT},
        **hover(f"Flagging scores of {percent(threshold)} or more" for threshold in table["threshold"]),
    }  # fmt: skip
    return figure(
        [_DOTTED | {"x": [0, 1], "y": guessing}, line],
        x=_SHARE | {"title": titles[0]},
        y=look | {"title": titles[1]},
        height=340,
    )


def _intervals(
    names: Any, values: Any, margins: Any, colours: Any, lines: Any, title: str, line_at: float
) -> go.Figure:
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": values,
        "y": np.arange(len(names)),
        "marker": {"color": colours, "size": 10},
        "error_x": {"array": margins, "color": GREY, "thickness": 1.5, "width": 0},
        **hover(lines),
    }
    return figure(
        [dots], x={"title": title}, y=rows_axis(names), height=90 + 24 * max(len(names), 6), shapes=[rule("x", line_at)]
    )


def _records(table: pd.DataFrame) -> list[Any]:
    return list(table.itertuples())
