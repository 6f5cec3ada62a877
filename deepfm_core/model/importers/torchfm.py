"""torchfm: one table with an offset per field, and nothing but categories."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from deepfm_core.data.schema import match_names, pick
from deepfm_core.errors import InputError, listing
from deepfm_core.model.importers.conversion import convert, read_sample, read_target
from deepfm_core.model.importers.source import Input, Source, opened
from deepfm_core.model.model import Model


def from_torchfm(
    net: Any,
    sample: pd.DataFrame,
    *,
    vocabularies: Any = None,
    label: str | None = None,
    positive: Any = None,
    fill: Mapping[str, Any] | None = None,
    encoded: bool | None = None,
) -> Model:
    """Import a `DeepFactorizationMachineModel`. The options are those of `from_deepctr`.

    torchfm has no names for its fields: the columns of `sample`, but for `label`, must be in its order.
    """
    with opened(net, "torchfm DeepFactorizationMachineModel", ("embedding", "linear", "fm", "mlp")) as net:
        pick(sample, [])  # Refuses what is no DataFrame.
        outcome = match_names(sample.columns, [label] if label else []).values()
        names = [str(name) for name in sample.columns if name not in outcome]
        starts = net.embedding.offsets.tolist()
        if len(names) != len(starts):
            raise InputError(
                f"The network has {len(starts)} fields, and the sample has {len(names)}: {listing(names, 20)}. "
                "Give one column per field, in the order of field_dims, and name the outcome with label=."
            )
        vectors = net.embedding.embedding.weight.tensor_split(starts[1:])
        weights = net.linear.fc.weight[:, 0].tensor_split(starts[1:])
        inputs = [Input(name, "category", v, w) for name, v, w in zip(names, vectors, weights, strict=True)]

        def run(batch: dict[str, Tensor]) -> Any:
            return net(torch.cat([batch[name] for name in names], 1))

        source = Source(net, inputs, float(net.linear.bias), list(net.mlp.mlp), names, run)
        target = read_target(inputs, sample, label, positive)
        return convert(source, read_sample(inputs, sample, vocabularies, None, fill, encoded), target)
