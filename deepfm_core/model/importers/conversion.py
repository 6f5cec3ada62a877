"""From a described source and a sample to a model, which must score the sample as the source does."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from deepfm_core.data.fields import FIRST, MISSING, OTHER, Slots
from deepfm_core.data.schema import Schema, match_names, pick
from deepfm_core.data.target import Target, fit_target, label_values
from deepfm_core.errors import DataWarning, InputError, listing
from deepfm_core.model.importers.columns import NO_ROW, Fitted, Numbers, Values, fit_columns
from deepfm_core.model.importers.encoders import by_column, read_scaler, read_vocabulary
from deepfm_core.model.importers.source import Input, Source, fold
from deepfm_core.model.model import Model, Words
from deepfm_core.model.network import Architecture, Network
from deepfm_core.settings import Setup

TOLERANCE = 1e-4  # In log-odds.
_BATCH = 4096


def read_sample(
    inputs: list[Input],
    sample: pd.DataFrame,
    vocabularies: Any,
    scalers: Any,
    fill: Mapping[str, Any] | None,
    encoded: bool | None,
) -> list[Fitted]:
    """A field for each input."""
    cells, fill = pick(sample, [one.name for one in inputs]), fill or {}
    if not len(sample):
        raise InputError("The sample has no rows. Give some thousands of the rows that the network reads.")
    if strange := [name for name in fill if name not in cells]:
        raise InputError(f"fill= names {listing(strange)}, but the network reads {listing(cells, 20)}.")
    known = by_column(vocabularies, "vocabularies", [one for one in inputs if one.type != "scaled"], sample.columns)
    scaled = by_column(scalers, "scalers", [one for one in inputs if one.type == "scaled"], sample.columns)
    columns: list[Numbers | Values] = []
    for one in inputs:
        name = one.name
        if one.type == "scaled":
            scaler = read_scaler(name, *scaled[name]) if name in scaled else None
            columns.append(Numbers(one, cells[name], scaler, fill.get(name)))
        else:
            vocabulary = read_vocabulary(one, *known[name]) if name in known else None
            columns.append(Values(one, cells[name], vocabulary, fill.get(name)))
    return fit_columns(columns, encoded)


def read_target(inputs: list[Input], sample: pd.DataFrame, label: str | None, positive: Any) -> Target | None:
    """Which label values the source was taught as 1 is never guessed from their frequency."""
    if label is None:
        if positive is not None:
            raise InputError("positive= needs label=, the name of the outcome column.")
        return None
    if match_names([one.name for one in inputs], [label]):
        raise InputError(f'"{label}" is an input of the network, so it cannot be the label.')
    usual, setup = Target(label, ("1",), ("0",)), Setup(positive=positive)
    if not match_names(sample.columns, [label]):
        if setup.positive not in ((), (1,), ("1",)):
            raise InputError(f'Add the column "{label}" to the sample: with positive=, its other values must be known.')
        return usual
    cells = pick(sample, [label])[label]
    if not setup.positive:
        try:
            replace(usual, negative=("0", "-1")).outcomes(sample)
        except InputError:
            raise InputError(
                f'Label "{label}" has the values {listing(label_values(cells))}. '
                "Say with positive= which of them the network was taught as 1."
            ) from None
        if len(label_values(cells)) < 2:
            return usual
    return fit_target(label, cells, setup, None)


def convert(source: Source, columns: list[Fitted], target: Target | None, *, unscaled: bool = False) -> Model:
    """`unscaled`: the model reads raw categories, though nothing was said of how its numbers are scaled."""
    model = Model(_network(source, columns), target, words=Words.of(target) if target else Words())
    _check(source, columns, model)
    numbers = [one.field.name for one in columns if one.field.type == "scaled"]
    unseen = [one.field.name for one in columns if one.rows[OTHER] == NO_ROW and one.field.name not in numbers]
    gaps = [c.field.name for c in columns if c.rows[MISSING] == NO_ROW and c.fill is None and c.field.counts[MISSING]]
    notes = (
        (unseen, "The network has no row for unseen values of {}: they get the field's mean."),
        (gaps, "Missing values of {} get the field's mean. If your pipeline fills them, say how with fill=."),
        (numbers * unscaled, "The numbers {} enter unscaled. If your pipeline scales them, give scalers=."),
    )
    if text := " ".join(note.format(listing(names)) for names, note in notes if names):
        warnings.warn(text, DataWarning, stacklevel=3)
    return model


def _network(source: Source, columns: list[Fitted]) -> Network:
    sizes = {one.name: one.vectors.shape[1] for one in source.inputs if one.vectors is not None}
    deep = [name for name in sizes if name in source.deep] if source.layers else []
    pairs = [one.name for one in source.inputs if one.pairs and one.name in sizes]
    pairs = pairs if len(pairs) > 1 else []
    k = max((sizes[name] for name in deep + pairs), default=0)
    fields = tuple(
        replace(column.field, linear=one.weights is not None, pairs=one.name in pairs, deep=one.name in deep)
        for one, column in zip(source.inputs, columns, strict=True)
    )
    widths = [sizes[name] for name in source.deep]
    layers, activation = fold(source.layers, sum(widths)) if deep else ([], "relu")
    hidden = tuple(len(bias) for _, bias in layers[:-1])
    network = Network(Schema(fields), Architecture(k, "dot" if pairs else None, hidden, activation))
    network.bias.fill_(source.bias)
    for one, column, start in zip(source.inputs, columns, network.schema.offsets, strict=False):
        place = slice(start, start + column.field.size)
        if one.weights is not None:
            network.weight[place] = _rows(one.weights[:, None], column)[:, 0]
        if one.vectors is not None and one.name in deep + pairs:
            network.embedding[place, : sizes[one.name]] = _rows(one.vectors, column)
    if layers:
        # Here the DNN reads the fields in their own order, and shorter vectors are filled up with zeros.
        reads = dict(zip(source.deep, layers[0][0].split(widths, 1), strict=True))
        first = torch.cat([torch.nn.functional.pad(reads[name], (0, k - sizes[name])) for name in deep], 1)
        for i, (weight, bias) in enumerate([(first, layers[0][1]), *layers[1:]]):
            network.layer_weights[i].copy_(weight)
            network.layer_biases[i].copy_(bias)
    return network


def _rows(table: Tensor, column: Fitted) -> Tensor:
    """The field's part of one of the source's tables. Rows that the source lacks are the sample's mean."""
    rows = table.cpu()[torch.as_tensor(column.rows.clip(0))].float()
    rows[torch.as_tensor(column.rows < 0)] = 0
    if column.field.type == "scaled":
        assert column.slots.value is not None
        mean = float(column.slots.value[column.slots.row == FIRST].mean(dtype=np.float64))
        rows[OTHER], rows[MISSING] = rows[FIRST] * mean, rows[FIRST] * (mean if column.fill is None else column.fill)
    else:
        counts = column.field.support * (column.rows >= 0)
        shares = torch.as_tensor(counts / max(counts.sum(), 1)).float()
        rows[torch.as_tensor(column.rows == NO_ROW)] = shares @ rows
    return rows


def _both_ways(one: Input, column: Fitted, which: slice) -> tuple[Slots, Tensor]:
    """Some of the sample for the model and for the source. Cells that the source cannot read get a stand-in."""
    row, value = column.slots.row[which], None if column.slots.value is None else column.slots.value[which]
    if one.type == "scaled":
        assert value is not None
        if column.fill is not None:
            row = np.where(row == FIRST, FIRST, MISSING)
            return Slots(row, value), torch.tensor(np.where(row == FIRST, value, column.fill)).float()
        return Slots(np.full_like(row, FIRST), value), torch.tensor(value)
    row = np.where(column.rows[row] == NO_ROW, FIRST, row)
    index = np.full((len(row), one.width), -1)
    index[:, : row.shape[1]] = np.where(value is None or value != 0, column.rows[row].clip(-1), -1)
    return Slots(row, value), torch.tensor(index)


def _check(source: Source, columns: list[Fitted], model: Model) -> None:
    ours, theirs = [], []
    for start in range(0, len(columns[0].slots.row), _BATCH):
        sides = {
            one.name: _both_ways(one, column, slice(start, start + _BATCH))
            for one, column in zip(source.inputs, columns, strict=True)
        }
        theirs.append(source.logits({name: cells for name, (_, cells) in sides.items()}).double().numpy())
        ours.append(model.logits(model.schema.join((slots for slots, _ in sides.values()), len(theirs[-1]))))
    mine, true = np.concatenate(ours), np.concatenate(theirs)
    worst = int(np.abs(mine - true).argmax())
    if (gap := abs(mine[worst] - true[worst])) <= TOLERANCE:
        return
    numbers = [one for one in columns if one.field.type == "scaled" and one.slots.value is not None]
    large = [one.field.name for one in numbers if abs(np.asarray(one.slots.value)[worst, 0]) > 20]
    if large:
        cause = f"Float32 rounds too coarsely on numbers as large as those of {listing(large)}. Is a scaler missing?"
    elif gap < 1e-5 * np.abs(true).max():
        cause = "Float32 rounds too coarsely on logits this large."
    else:
        cause = f"{type(source.net).__name__}.forward must compute something other than the library's own DeepFM."
    raise InputError(
        f"Row {worst + 1:,} of the sample has the logit {true[worst]:.5f} in the network and {mine[worst]:.5f} once "
        f"imported, and they may differ by {TOLERANCE:g} at most. {cause}"
    )
