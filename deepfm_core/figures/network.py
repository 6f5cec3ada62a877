"""How DeepFM works: the network as boxes and lines, with one case's numbers in them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from deepfm_core.data.schema import Rows
from deepfm_core.explain.sentences import percent, shown
from deepfm_core.figures.style import ACCENT, FAINT, PART_COLOURS, PART_NAMES, figure, signed, text
from deepfm_core.model.model import TERMS, Model

_MOST_FIELDS, _MOST_NUMBERS = 8, 16


def architecture(model: Model, rows: Rows, case: Mapping[str, Any]) -> go.Figure:
    fields, network = model.schema.fields[:_MOST_FIELDS], model.network
    vectors = network.mean_vectors(network.embed(rows).vectors)[0, :_MOST_FIELDS, :_MOST_NUMBERS].numpy()
    scores = model.score_rows(rows).iloc[0]
    present = (True, model.has_linear, model.has_pairs, model.has_deep)
    parts = [part for part, has in zip(TERMS, present, strict=True) if has]
    levels = dict(
        zip(parts, np.linspace(0, len(fields) - 1, len(parts) + 2)[1:-1] * 1.5 - (len(fields) - 1) / 4, strict=True)
    )
    middle = (len(fields) - 1) / 2

    def note(x: float, y: float, words: str, colour: str | None = None, **more: Any) -> dict[str, Any]:
        box = {"bordercolor": colour, "borderwidth": 2, "borderpad": 4, "width": 88} if colour else {}
        return {"x": x, "y": y, "text": words, "showarrow": False, "xanchor": "left", **box, **more}

    notes = [
        note(-0.1, i, text(f"{model.label(f.name)}: {shown(str(case[f.column]))}", 30), xanchor="right")
        for i, f in enumerate(fields)
    ]
    notes += [
        note(4, y, f"{PART_NAMES[part]}<br><b>{scores[part]:+.2f}</b>", PART_COLOURS[part])
        for part, y in levels.items()
    ]
    notes.append(note(7, middle, f"Sum {scores['logit']:+.2f}<br><b>{percent(scores['probability'])}</b>", ACCENT))
    notes += [
        note(x, -1, f"<i>{words}</i>") for x, words in ((0, "A vector per value"), (4, "Log-odds"), (7, "Chance"))
    ]
    if more := len(model.fields) - len(fields):
        notes.append(note(-0.1, len(fields), f"and {more} more", xanchor="right"))
    wires = [((2.5, i), (4, y)) for part, y in levels.items() if part != "bias" for i in range(len(fields))]
    wires += [((5.3, y), (7, middle)) for y in levels.values()]
    x, y = np.array([(*wire, (np.nan, np.nan)) for wire in wires]).reshape(-1, 2).T
    traces = [
        {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": {"color": FAINT, "width": 1}, "hoverinfo": "skip"}
    ]
    if vectors.size:
        scale, width = signed(vectors), 2.4 / vectors.shape[1]
        traces.append(
            {
                "type": "heatmap",
                "z": vectors,
                "x0": width / 2,
                "dx": width,
                "colorscale": scale["colorscale"],
                "showscale": False,
                "zmin": scale["cmin"],
                "zmax": scale["cmax"],
                "xgap": 1,
                "ygap": 12,
                "hovertemplate": "%{z:.3f}<extra></extra>",
            }
        )
    return figure(
        traces,
        x={"visible": False, "range": [-3, 8.6]},
        y={"visible": False, "range": [len(fields) + 0.3, -1.5]},
        annotations=notes,
    )
