"""The map of a field's values."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from deepfm_core.explain.embeddings import RARE, EmbeddingMap
from deepfm_core.figures.style import CATEGORICAL, DOWN, GREY, SEQUENTIAL, UP, colour_bar, figure, hover, signed, text
from deepfm_core.model.model import Model

_WIDTH, _HEIGHT = 560, 380  # The plotting area, in pixels, for which labels are kept apart.
_LABEL = 20  # Characters.


def embedding_map(
    model: Model, result: EmbeddingMap, *, colour: "pd.Series[Any] | None" = None, find: tuple[str, ...] = ()
) -> go.Figure:
    """Sized by rows and coloured by effect, or by `colour` (one entry per point). `find` rings values."""
    points = result.points.copy()
    axes = [name for name in "xyz" if name in points]
    points["size"] = 7 + (20 if len(points) < 60 else 12) * np.sqrt(points["rows"] / points["rows"].max())
    points["found"] = points["value"].isin(find)
    points["place"] = _place_labels(points)
    if len(axes) == 3:  # Turning the view moves every label, so only a few can stay apart.
        points["place"] = points["place"].where(points["found"] | (points["rows"].rank(ascending=False) <= 8), "")
    points["hover"] = [
        f"<b>{text(p.value)}</b><br>{text(model.label(str(p.field)))}<br>{p.rows:,} training rows<br>Effect: "
        f"{p.effect:+.2f} log-odds"
        for p in points.itertuples()
    ]

    def trace(some: pd.DataFrame, name: str, **marker: Any) -> dict[str, Any]:
        return {
            "type": "scatter" if len(axes) == 2 else "scatter3d",
            "mode": "markers+text",
            "name": name,
            **{axis: some[axis] for axis in axes},
            **hover(some["hover"]),
            "showlegend": bool(name),
            "text": [
                text(value, _LABEL) if place else "" for value, place in zip(some["value"], some["place"], strict=True)
            ],
            "textposition": [place or "top center" for place in some["place"]],
            "textfont": {"size": 12},
            **({"cliponaxis": False} if len(axes) == 2 else {}),
            "marker": {
                "size": some["size"],
                "opacity": 1,
                "line": {"width": 1, "color": GREY},
                **marker,
            },
        }

    learned = points[~points["rare"]]
    traces = [
        trace(
            points[points["rare"]],
            f"Too rare to have been learned (under {RARE} rows)",
            color=GREY,
            symbol="circle-open",
        )
    ]
    if colour is None:
        bar = colour_bar("Effect on the score (log-odds)")
        # WebGL draws translucent dots with no outline, so they would vanish.
        solid = {"colorscale": [(0, DOWN), (0.5, "#a5a8b0"), (1, UP)]} if len(axes) == 3 else {}
        traces.append(trace(learned, "", color=learned["effect"], colorbar=bar, **signed(learned["effect"]) | solid))
    elif colour.dtype.kind == "f":
        bar = colour_bar(f"Mean {text(colour.name, 30)}")
        traces.append(trace(learned, "", color=colour[learned.index], colorscale=SEQUENTIAL, colorbar=bar))
    else:
        groups = colour[learned.index]
        common = groups.value_counts().index[: len(CATEGORICAL)]
        traces += [
            trace(learned[groups == name], text(name, 24), color=shade)
            for name, shade in zip(common, CATEGORICAL, strict=False)
        ]
        traces.append(trace(learned[~groups.isin(common)], "Others", color=GREY))
    ring = points[points["found"]].assign(place="", size=lambda found: found["size"] + 12)
    traces.append(trace(ring, "", symbol="circle-open", color=CATEGORICAL[0]))
    titles = [f"Direction {i + 1} ({share:.0%} of the spread)" for i, share in enumerate(result.variance)]
    titles = titles or [f"t-SNE {i + 1} (only nearness has meaning)" for i in range(len(axes))]
    looks = [
        {"title": title, "showticklabels": False, "showgrid": False, "zeroline": result.method == "pca"}
        for title in titles
    ]
    x, y = (
        look | {"fixedrange": False, "range": _reach(points[axis])} for look, axis in zip(looks, "xy", strict=False)
    )
    scene = {
        f"{axis}axis": look
        | {"showgrid": True, "title": str(look["title"]).replace(" of the spread", "").split(" (only")[0]}
        for look, axis in zip(looks, axes, strict=True)
    }
    if len(axes) == 3:
        x = y = {"visible": False}
    return figure(
        [t for t in traces if len(t["x"])],
        x=x,
        y=y,
        height=440 if len(axes) == 2 else 560,
        showlegend=True,
        scene=scene,
    )


def _reach(values: "pd.Series[float]") -> list[float]:
    pad = (values.max() - values.min()) * 0.12 or 1
    return [values.min() - pad, values.max() + pad]


def _place_labels(points: pd.DataFrame) -> list[str]:
    """Label the commonest values first, each on a side where it covers no other label or large dot."""
    pixels = np.column_stack(
        [np.interp(points[a], _reach(points[a]), [0, size]) for a, size in (("x", _WIDTH), ("y", _HEIGHT))]
    )
    order = np.lexsort((-points["rows"], ~points["found"]))[:120]
    radii = points["size"].to_numpy() / 2
    boxes = [(*pixels[i], radii[i] * 0.8, radii[i] * 0.8) for i in order]  # Centre and half sizes.
    places = [""] * len(points)
    for i in order:
        half = 3.5 * min(len(points["value"].iloc[i]), _LABEL) + 2
        up, out = radii[i] + 9, radii[i] + half + 3
        sides = {"top center": (0, up), "bottom center": (0, -up), "middle right": (out, 0), "middle left": (-out, 0)}
        for side, step in sides.items():
            (x, y), taken = pixels[i] + step, np.array(boxes)
            clash = (np.abs(taken[:, 0] - x) < taken[:, 2] + half) & (np.abs(taken[:, 1] - y) < taken[:, 3] + 7)
            if (half < x < _WIDTH - half and 7 < y < _HEIGHT - 7 and not clash.any()) or (
                points["found"].iloc[i] and side == "middle left"
            ):
                places[i] = side
                boxes.append((x, y, half, 7))
                break
    return places
