"""The rows that an explanation rests on: a table encoded once, parts of it, or rows made up from counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from deepfm_core.data.fields import FIRST, MISSING
from deepfm_core.data.keys import Floats, Ints
from deepfm_core.data.schema import Rows, match_names
from deepfm_core.errors import InputError
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

BACKGROUND_ROWS = 64


@dataclass(frozen=True)
class Sample:
    rows: Rows
    outcome: Floats  # NaN where it is not known.
    weight: Floats
    source: Ints  # Each row's position in its table.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Ints) -> "Sample":
        return Sample(self.rows[which], self.outcome[which], self.weight[which], self.source[which])

    def thinned(self, most: int) -> "Sample":
        """At most this many rows, the same ones every time."""
        if len(self) <= most:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))]


Data = pd.DataFrame | Sample


def sample_of(model: Model, data: Data) -> Sample:
    if isinstance(data, Sample):
        return data
    rows, target = model.encode(data), model.target
    if not len(rows):
        raise InputError("The table has no rows.")
    outcome, weight = np.full(len(rows), np.nan, np.float32), np.ones(len(rows), np.float32)
    if target and match_names(data.columns, [target.column]):
        outcome = target.outcomes(data)
    if target and target.weight and match_names(data.columns, [target.weight]):
        weighed = ~np.isnan(outcome) if not np.isnan(outcome).all() else np.ones(len(rows), bool)
        weight[weighed] = target.weights(data.loc[weighed])
    return Sample(rows, outcome, weight, np.arange(len(rows)))


def background_of(model: Model, data: Data | Embedded | None) -> Embedded:
    """The rows that stand for "typical": all of a small table, 64 of a larger, made up if there is none."""
    if isinstance(data, Embedded):
        return data
    sample = made_up(model, 2000) if data is None else sample_of(model, data)
    if len(sample) <= BACKGROUND_ROWS:
        return model.network.embed(sample.rows)
    sample = sample.thinned(10_000)
    logits, chance = model.logits(sample.rows), sample.weight / sample.weight.sum(dtype=np.float64)
    # Of many random draws, the one that scores most like the whole table, so that the baseline is typical.
    draws = np.random.default_rng(0).choice(len(sample), (32, BACKGROUND_ROWS), p=chance / chance.sum())
    best = draws[np.abs(logits[draws].mean(1) - logits @ chance).argmin()]
    return model.network.embed(sample.rows[best])


def made_up(model: Model, rows: int) -> Sample:
    """Rows with every field drawn by itself, as often as in training."""
    rng, fields = np.random.default_rng(0), model.schema.fields
    slots = (field.slots_of(rng.choice(len(field.counts), rows, p=field.shares)) for field in fields)
    unknown = np.full(rows, np.nan, np.float32)
    return Sample(model.schema.join(slots, rows), unknown, np.ones(rows, np.float32), np.arange(rows))


def made_up_table(model: Model, rows: int) -> pd.DataFrame:
    """Cases that a person can read and that are nobody's: each cell is drawn from a field's common values."""
    rng, cells = np.random.default_rng(0), {}
    for column, positions in model.schema.columns.items():
        field = model.schema.fields[positions[-1]]
        common = [level for level in field.commonest(12) if level >= FIRST] or [MISSING]
        chance = field.support[common] + 1
        drawn = pd.Series([field.cell_of(level) for level in rng.choice(common, rows, p=chance / chance.sum())])
        cells[column] = pd.to_datetime(drawn, unit="s") if field.part else drawn
    return pd.DataFrame(cells)


def embed_levels(model: Model, position: int, levels: Ints) -> Embedded:
    """Some levels of one field, each by itself: weights [L], vectors [L, D] and ids [L]."""
    network, field = model.network, model.schema.fields[position]
    slots = field.slots_of(levels)
    ids = torch.as_tensor(slots.row[:, 0] + model.schema.offsets[position])
    value = torch.ones(len(ids)) if slots.value is None else torch.as_tensor(slots.value[:, 0])
    scale = field.linear * (1 if network.field_scale is None else network.field_scale[position])
    return Embedded(network.weight[ids] * value * scale, network.embedding[ids] * value[:, None], ids.int())


def mixed(chosen: Tensor, these: Embedded, those: Embedded) -> Embedded:
    """Rows that take the `chosen` fields (a mask, [m]) from `these` and the others from `those`."""
    return Embedded(
        torch.where(chosen, these.weights, those.weights),
        torch.where(chosen[:, None], these.vectors, those.vectors),
        torch.where(chosen, these.ids, those.ids),
    )


def describe(model: Model, rows: Rows) -> pd.DataFrame:
    """Encoded rows in words, as the model sees them: "Newark", "25–34", "Drama, Comedy"."""
    cells = {}
    for column, positions in model.schema.columns.items():
        parts: list[list[str]] = [[] for _ in range(len(rows))]
        for position in positions:
            field = model.schema.fields[position]
            for part, levels, shares in zip(parts, *model.schema.levels(rows, position), strict=True):
                part += field.names[levels[shares > 0]].tolist()
        cells[column] = [", ".join(dict.fromkeys(part)) for part in parts]
    return pd.DataFrame(cells)
