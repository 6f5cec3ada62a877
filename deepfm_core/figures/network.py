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
    levels = dict(zip(parts, np.linspace(-0.4, len(fields) - 0.6, len(parts)), strict=True))
    middle = (len(fields) - 1) / 2

    def note(x: float, y: float, words: str, **more: Any) -> dict[str, Any]:
        return {"x": x, "y": y, "text": words, "showarrow": False, **more}

    boxes = [
        (5.0, y, f"{PART_NAMES[part]}<br><b>{scores[part]:+.2f}</b>", PART_COLOURS[part]) for part, y in levels.items()
    ]
    boxes.append((7.9, middle, f"Sum {scores['logit']:+.2f}<br><b>{percent(scores['probability'])}</b>", ACCENT))
    half = (len(fields) + 2) / 17
    shapes = [
        {"type": "rect", "x0": x - 1.05, "x1": x + 1.05, "y0": y - half, "y1": y + half, "line": {"color": colour}}
        for x, y, _, colour in boxes
    ]
    notes = [note(x, y, words) for x, y, words, _ in boxes]
    notes += [
        note(0, i - 0.42, text(f"{model.label(f.name)}: {shown(str(case[f.column]))}", 24), xanchor="left")
        for i, f in enumerate(fields)
    ]
    notes += [
        note(x, -1.4, f"<i>{words}</i>") for x, words in ((1.4, "A vector per value"), (5, "Parts"), (7.9, "Chance"))
    ]
    if more := len(model.fields) - len(fields):
        notes.append(note(0, len(fields) - 0.3, f"and {more} more", xanchor="left"))
    wires = [((2.85, i), (3.95, y)) for part, y in levels.items() if part != "bias" for i in range(len(fields))]
    wires += [((6.05, y), (6.85, middle)) for y in levels.values()]
    x, y = np.array([(*wire, (np.nan, np.nan)) for wire in wires]).reshape(-1, 2).T
    traces = [
        {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": {"color": FAINT, "width": 1}, "hoverinfo": "skip"}
    ]
    if vectors.size:
        scale, width = signed(vectors), 2.8 / vectors.shape[1]
        cells = {
            "type": "heatmap",
            "z": vectors,
            "x0": width / 2,
            "dx": width,
            "xgap": 1,
            "ygap": 24,
            "showscale": False,
        }
        colours = {"colorscale": scale["colorscale"], "zmin": scale["cmin"], "zmax": scale["cmax"]}
        traces.append(cells | colours | {"hovertemplate": "%{z:.3f}<extra></extra>"})
    across, down = {"visible": False, "range": [-0.05, 9]}, {"visible": False, "range": [len(fields) + 0.2, -1.8]}
    return figure(traces, x=across, y=down, height=max(44 * len(fields) + 110, 330), annotations=notes, shapes=shapes)
