"""The vectors that a model learned for a field's values: as a table, a map, and neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.data.fields import FIRST, Field
from deepfm_core.data.keys import Floats, Ints, keyed
from deepfm_core.errors import InputError, listing
from deepfm_core.explain.centring import mean_vector
from deepfm_core.explain.effects import level_effects
from deepfm_core.explain.samples import Data, Sample, background_of, embed_levels
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

RARE = 20  # A value in fewer training rows has barely moved from where it started.
MOST_POINTS = 1000
METHODS = ("pca", "t-sne")


@dataclass(frozen=True)
class EmbeddingMap:
    points: pd.DataFrame  # field, value, rows, effect, rare, and x, y (and z)
    method: str
    variance: tuple[float, ...]  # The share of the vectors' spread along each axis; PCA only.
    left_out: int  # Less frequent values that are not on the map.

    def _repr_html_(self) -> str:
        return self.points.round(3).to_html(max_rows=20)


def embeddings(model: Model, field: str, *, background: Data | Embedded | None = None) -> pd.DataFrame:
    """A row per value: its training `rows`, its `effect` in log-odds, its first-order `weight`, and v1…vk."""
    position = model.schema.position(field)
    one = model.schema.fields[position]
    own = embed_levels(model, position, one.listed)
    vectors = model.network.mean_vectors(own.vectors).numpy()
    table = pd.DataFrame(
        {
            "rows": one.support[one.listed],
            "effect": level_effects(model, position, one.listed, background_of(model, background)),
            "weight": own.weights.numpy(),
        }
        | {f"v{d + 1}": vectors[:, d] for d in range(vectors.shape[1])}
    )
    return table.set_axis(pd.Index(one.names[one.listed], name=one.name))


def neighbours(model: Model, field: str, value: str, *, most: int = 8, common: bool = False) -> pd.DataFrame:
    """The values most like one, by the cosine `similarity` of centred vectors. Rare values are left out.

    With `common`, so are all but the field's dozen commonest.
    """
    position = model.schema.position(field)
    one = model.schema.fields[position]
    here = one.commonest(0, (str(value),))
    if not len(here):
        raise InputError(f'"{one.name}" has no value "{value}". It has {listing(one.names[one.commonest(9)])}.')
    levels = _common(one) if common else one.listed[one.support[one.listed] >= RARE]
    levels = levels[levels != here[0]]
    # By direction, not distance: training shrinks every thinly seen value to the middle, near everything.
    others, [own] = _centred(model, position, levels), _centred(model, position, here)
    similarity = others @ own / np.maximum(np.linalg.norm(others, axis=1) * np.linalg.norm(own), 1e-30)
    nearest = np.argsort(-similarity, kind="stable")[:most]
    index = pd.Index(one.names[levels[nearest]], name=one.name)
    return pd.DataFrame({"similarity": similarity[nearest], "rows": one.support[levels[nearest]]}, index)


def most_alike(model: Model, field: str) -> tuple[str, ...]:
    """The two most similar of a field's twelve commonest values; none if no two are clearly so."""
    position = model.schema.position(field)
    one = model.schema.fields[position]
    levels = _common(one)
    vectors = _centred(model, position, levels)
    # Vectors much shorter than this have no direction to speak of.
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 0.02)
    similarity = np.triu(vectors @ vectors.T, 1)
    if similarity.max(initial=0) < 0.35:
        return ()
    return tuple(one.names[levels[list(np.unravel_index(similarity.argmax(), similarity.shape))]])


def embedding_map(
    model: Model,
    fields: str | Sequence[str],
    *,
    method: str = "pca",
    dimensions: int = 2,
    background: Data | Embedded | None = None,
    also: tuple[str, ...] = (),
) -> EmbeddingMap:
    """The commonest values of one or more fields, and those in `also`, placed in 2 or 3 dimensions."""
    if method not in METHODS or dimensions not in (2, 3):
        raise InputError(f"A map takes a method of {listing(METHODS)}, and 2 or 3 dimensions.")
    positions = [model.schema.position(name) for name in ([fields] if isinstance(fields, str) else fields)]
    base, parts, blocks, listed = background_of(model, background), [], [], 0
    for position in positions:
        field = model.schema.fields[position]
        levels = field.commonest(MOST_POINTS // len(positions), also)
        columns = {"field": field.name, "value": field.names[levels], "rows": field.support[levels]}
        parts.append(pd.DataFrame(columns | {"effect": level_effects(model, position, levels, base)}))
        blocks.append(_centred(model, position, levels))
        listed += len(field.listed)
    points, vectors = pd.concat(parts, ignore_index=True), np.concatenate(blocks)
    points["rare"] = points["rows"] < RARE
    place, variance = np.zeros((len(points), dimensions)), np.zeros(dimensions)
    if len(points) > 1:
        learned = vectors[~points["rare"]] if (~points["rare"]).sum() > dimensions else vectors
        _, spread, axes = np.linalg.svd(learned - learned.mean(0), full_matrices=False)
        # An axis could point either way; this fixes which.
        axes = (axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None])[:dimensions]
        place[:, : len(axes)] = vectors @ axes.T
        variance[: len(axes)] = spread[: len(axes)] ** 2 / max((spread**2).sum(), 1e-30)
    if method == "t-sne" and len(points) > 4 and variance.any():
        from sklearn.manifold import TSNE

        start = place / place[:, 0].std() * 1e-4
        layout = TSNE(dimensions, perplexity=min(30, (len(points) - 1) / 3), init=start, max_iter=500, random_state=0)
        place, variance = layout.fit_transform(vectors), np.zeros(0)
    points[["x", "y", "z"][:dimensions]] = place
    return EmbeddingMap(points, "pca" if len(variance) else "t-sne", tuple(variance.tolist()), listed - len(points))


def typical_of(model: Model, field: str, sample: Sample, cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Per value of a field: the mean of another column in its rows or, if that is text, its commonest."""
    position = model.schema.position(field)
    levels, share = model.schema.levels(sample.rows, position)
    row, slot = np.nonzero(share)
    names = pd.Series(model.schema.fields[position].names[levels[row, slot]])
    cells = cells.iloc[sample.source]
    if cells.dtype.kind in "iuf":
        return pd.Series(cells.to_numpy(float, na_value=np.nan)[row]).groupby(names).mean()
    column = keyed(cells)
    text = column.per_row(np.array(column.keys.to_pylist(), dtype=object), "(missing)")[row]
    counted = pd.DataFrame({"value": names, "text": text}).value_counts().reset_index()
    return counted.drop_duplicates("value").set_index("value")["text"]


def _common(field: Field) -> Ints:
    levels = field.commonest(12)
    support = field.support[levels]
    return levels[(support >= max(RARE, support.max(initial=0) / 10)) & (levels >= FIRST)]


def _centred(model: Model, position: int, levels: Ints) -> Floats:
    if not model.has_vectors:
        raise InputError("This model has no embeddings: it learns one weight per value.")
    vectors = embed_levels(model, position, levels).vectors - mean_vector(model, position)
    return np.asarray(model.network.mean_vectors(vectors).double().numpy())
