"""DeepCTR-Torch: the linear term and the rest each have their own list of columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.fields import MISSING
from deepfm_core.data.schema import pick
from deepfm_core.errors import InputError
from deepfm_core.model.importers.columns import Fitted
from deepfm_core.model.importers.conversion import convert, read_sample, read_target
from deepfm_core.model.importers.source import Input, Source, kept, opened, unsupported
from deepfm_core.model.model import Model

_PARTS = ("feature_index", "dnn_feature_columns", "embedding_dict", "linear_model", "out")
_TYPES = {"SparseFeat": "category", "VarLenSparseFeat": "tags", "DenseFeat": "scaled"}  # As the DNN reads them.


def from_deepctr(
    net: Any,
    sample: pd.DataFrame,
    *,
    vocabularies: Any = None,
    scalers: Any = None,
    label: str | None = None,
    positive: Any = None,
    fill: Mapping[str, Any] | None = None,
    encoded: bool | None = None,
    truncating: str | None = None,
) -> Model:
    """Import a `deepctr_torch.models.DeepFM`. It must score `sample` alike, and takes value counts from it.

    With `vocabularies` and `scalers`, by column, the model reads raw values; without, what the network reads.
    `fill` gives what your pipeline puts in place of a column's missing values. `label` names the outcome, and
    `positive` its values that were taught as 1. `encoded` says whether the sample holds what the network
    reads, where that is not evident. `truncating` cuts lists longer than `maxlen`: "pre" or "post", as in Keras.
    """
    with opened(net, "DeepCTR-Torch DeepFM", _PARTS, ("dnn", "dnn_linear")) as net:
        if (task := getattr(net.out, "task", "multi-task")) != "binary":
            raise unsupported(f'task="{task}"')
        linear = net.linear_model
        wide = [*linear.sparse_feature_columns, *linear.varlen_sparse_feature_columns, *linear.dense_feature_columns]
        features = {feature.name: feature for feature in [*wide, *net.dnn_feature_columns]}
        names = {name: _names(features[name]) if name in features else [name] for name in net.feature_index}
        inputs = [one for name in names if name in features for one in _inputs(net, name, wide, truncating)]
        lengths = {one.name: features[one.name].length_name for one in inputs if not one.masked}
        target = read_target(inputs, sample, label, positive)
        columns = read_sample(inputs, sample, vocabularies, scalers, fill, encoded)
        for one, column in zip(inputs, columns, strict=True):
            if one.name in lengths and column.field.padding:
                _check_lengths(one, column, pick(sample, [lengths[one.name]])[lengths[one.name]])

        def run(batch: dict[str, Tensor]) -> Any:
            x = {name: cells if cells.is_floating_point() else cells.clamp(min=0) for name, cells in batch.items()}
            x |= {length: (batch[name] >= 0).sum(1, keepdim=True) for name, length in lengths.items()}
            return net(torch.cat([x[part].float() for parts in names.values() for part in parts], 1))

        read = sorted(net.dnn_feature_columns, key=lambda feature: list(_TYPES).index(type(feature).__name__))
        deep = [part for feature in read for part in names[feature.name]]
        source = Source(net, inputs, float(net.out.bias), _layers(net), deep, run)
        return convert(source, columns, target, unscaled=vocabularies is not None and scalers is None)


def _names(feature: Any) -> list[str]:
    """A dense feature of several numbers has a column for each."""
    count = getattr(feature, "dimension", 1)
    return [feature.name] if count == 1 else [f"{feature.name}_{i}" for i in range(count)]


def _inputs(net: Any, name: str, wide: list[Any], truncating: str | None) -> list[Input]:
    linear, deep = ([one for one in listed if one.name == name] for listed in (wide, net.dnn_feature_columns))
    both = deep + linear
    if len(linear) > 1 or len(deep) > 1 or len({(type(one), getattr(one, "length_name", None)) for one in both}) > 1:
        raise unsupported(f'Declaring "{name}" twice, or in two ways,')
    feature, kind = both[0], _TYPES[type(both[0]).__name__]
    if kind == "scaled":
        # The DNN reads the number itself, which is a vector of one 1, multiplied by it.
        vector = torch.ones(1, 1) if deep else None
        dense = [part for one in net.linear_model.dense_feature_columns for part in _names(one)]
        return [
            Input(part, kind, vector, net.linear_model.weight[dense.index(part)] if linear else None, pairs=False)
            for part in _names(feature)
        ]
    vectors = net.embedding_dict[deep[0].embedding_name].weight if deep else None
    weights = net.linear_model.embedding_dict[linear[0].embedding_name].weight[:, 0] if linear else None
    one = Input(name, kind, vectors, weights, getattr(net, "use_fm", False), table=feature.embedding_name)
    if kind == "category":
        return [one]
    if strange := {declared.combiner for declared in both} - {"mean", "sum"}:
        raise unsupported(f'combiner="{strange.pop()}" of "{name}"')
    return [
        replace(
            one, width=feature.maxlen, masked=feature.length_name is None, kept=kept(feature.maxlen, truncating),
            mean_vectors=both[0].combiner == "mean", mean_weights=both[-1].combiner == "mean",
        )
    ]  # fmt: skip


def _layers(net: Any) -> list[nn.Module]:
    if not hasattr(net, "dnn_linear"):
        return []
    dnn = net.dnn
    steps = (dnn.linears, dnn.bn, dnn.activation_layers) if dnn.use_bn else (dnn.linears, dnn.activation_layers)
    return [*(module for layer in zip(*steps, strict=True) for module in layer), net.dnn_linear]


def _check_lengths(one: Input, column: Fitted, lengths: "pd.Series[Any]") -> None:
    """The imported model reads no length, so padding must be all that tells where a list ends."""
    held = ((column.slots.value != 0) & (column.slots.row != MISSING)).sum(1)
    if len(wrong := np.flatnonzero(held != parse_numbers(lengths).clip(max=one.width))):
        raise InputError(
            f'In row {wrong[0] + 1:,} of the sample, "{lengths.name}" is not the number of indices other than 0 in '
            f'"{one.name}". Give that column as raw tags, with its vocabulary.'
        )
