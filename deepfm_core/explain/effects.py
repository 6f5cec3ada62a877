"""What each value of a field does by itself."""

import numpy as np
import pandas as pd

from deepfm_core.data.keys import Floats, Ints
from deepfm_core.explain import deep
from deepfm_core.explain.samples import Data, background_of, embed_levels, sample_of
from deepfm_core.metrics import sigmoid
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded


def effects(model: Model, field: str, *, background: Data | None = None, most: int = 1000) -> pd.DataFrame:
    """A row for each of the field's `most` frequent values, in its own order.

    `effect` is how far setting the field to that value moves the mean logit, all else as it is, and
    `probability` is where that leaves a typical row. `rows` counts training rows, or those of the
    background if there is one; `observed` is their share of positives.
    """
    position = model.schema.position(field)
    one = model.schema.fields[position]
    levels = one.commonest(most)
    sample = None if background is None else sample_of(model, background)
    base = background_of(model, sample)
    effect = level_effects(model, position, levels, base)
    typical = float(model.network.terms(base).logit.mean())
    table = pd.DataFrame(
        {
            "effect": effect,
            "probability": sigmoid(typical + effect),
            "rows": one.support[levels],
            "observed": np.nan,
        },
        pd.Index(one.names[levels], name=one.name),
    )
    if sample is not None:
        held, share = model.schema.levels(sample.rows, position)

        def total(per_row: Floats) -> "pd.Series[float]":
            weights = ((share > 0) * per_row[:, None]).ravel()
            return pd.Series(np.bincount(held.ravel(), weights, len(one.counts))[levels], table.index)

        weight = sample.weight * ~np.isnan(sample.outcome)
        table["rows"] = total(np.ones(len(sample))).astype(int)
        table["observed"] = total(np.nan_to_num(sample.outcome) * weight) / total(weight)
    return table


def level_effects(model: Model, position: int, levels: Ints, base: Embedded) -> Floats:
    """Partial dependence of the logit on one field, less its mean over the field's common values."""
    field, network = model.schema.fields[position], model.network
    common = field.commonest(1000)
    wanted = np.union1d(levels, common)
    if not len(wanted):
        return np.zeros(0)
    # Of a very large field, each value is tried against fewer rows.
    base = base.take(slice(0, max(2_000_000 // len(wanted), 4)))
    own = embed_levels(model, position, wanted)
    logit = own.weights
    for partner in range(len(model.fields)):
        left, right = network.facing(position, partner, own.vectors, base.vectors[:, partner])
        logit = logit + left @ right.mean(0)
        if (min(position, partner), max(position, partner)) in network.architecture.crosses:
            logit = logit + network.crossed(own.ids[:, None], base.ids[:, partner]).mean(1)
    if model.has_deep:
        logit = logit + deep.partial_dependence(model, base, {position: own})
    values = logit.double().numpy()
    mean = np.average(values[np.searchsorted(wanted, common)], weights=field.support[common]) if len(common) else 0
    return np.asarray(values[np.searchsorted(wanted, levels)] - mean)
