"""FuxiCTR 2: every feature enters every term, and its FeatureProcessor knows how raw values are read."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from deepfm_core.errors import InputError, listing
from deepfm_core.model.importers.conversion import convert, read_sample, read_target
from deepfm_core.model.importers.source import Input, Source, kept, opened, unsupported
from deepfm_core.model.model import Model

_PARTS = ("feature_map", "embedding_layer", "fm", "mlp", "output_activation")
_TYPES = {"categorical": "category", "numeric": "scaled", "sequence": "tags"}
_MEANS = {"MaskedAveragePooling": True, "MaskedSumPooling": False}
_FILLS = {"str": "", "int": 0, "float": 0.0}  # What FuxiCTR puts for a missing value, by dtype.


def from_fuxictr(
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
    """Import the DeepFM of FuxiCTR's model zoo. The options are those of `from_deepctr`.

    `vocabularies` may also be the fitted `FeatureProcessor`, which settles `scalers`, `fill` and `truncating`
    too, or the path of feature_vocab.json. The label is that of the feature map, unless another is named.
    """
    with opened(net, "FuxiCTR DeepFM", _PARTS) as net:
        if not isinstance(net.output_activation, nn.Sigmoid):
            raise unsupported('task="regression"')
        specs = {name: spec for name, spec in net.feature_map.features.items() if spec["type"] != "meta"}
        inputs = [_input(net, name, spec, truncating) for name, spec in specs.items()]
        told = vocabularies is None or scalers is not None
        if hasattr(vocabularies, "processor_dict"):
            processor, told = vocabularies, True
            inputs, vocabularies, fills = _read_processor(processor, inputs)
            scalers, fill = processor if scalers is None else scalers, fills | dict(fill or {})
        elif isinstance(vocabularies, str | os.PathLike):
            path = Path(vocabularies)
            vocabularies = _read_json(path, specs)
            # A missing value is unseen, unless the column is of numbers and so was filled with 0.
            words = [name for name, known in vocabularies.items() if not known.keys() & {"0", "0.0"}]
            fill = {name: "" for name in words if specs[name]["type"] == "categorical"} | dict(fill or {})
            told = told or _check_unscaled(path.with_name("feature_processor.pkl"), specs)
        if hasattr(scalers, "processor_dict"):
            scalers = _of_processor(scalers, "normalizer", specs)

        def run(batch: dict[str, Tensor]) -> Any:
            x = {
                one.name: batch[one.name].clamp(min=0) if one.type == "tags" else batch[one.name][:, 0]
                for one in inputs
            }
            return net(x)["y_pred"]

        source = Source(net, inputs, float(net.fm.lr_layer.bias), list(net.mlp.mlp), list(specs), run)
        target = read_target(inputs, sample, label or next(iter(net.feature_map.labels), None), positive)
        columns = read_sample(inputs, sample, vocabularies, scalers, fill, encoded)
        return convert(source, columns, target, unscaled=not told)


def _input(net: Any, name: str, spec: dict[str, Any], truncating: str | None) -> Input:
    if spec["type"] not in _TYPES:
        raise unsupported(f'The type "{spec["type"]}" of "{name}"')
    kind = _TYPES[spec["type"]]
    vectors, pooling = _table(net.embedding_layer, name, spec)
    weights, weight_pooling = _table(net.fm.lr_layer.embedding_layer, name, spec)
    one = Input(name, kind, vectors, weights[:, 0], table=spec.get("share_embedding"))
    if kind != "scaled" and "category_processor" not in spec:
        one = replace(one, unseen=spec.get("oov_idx", one.size - 1))
    if kind != "tags":
        return one
    # FuxiCTR adds the padding's row in with the others, and takes any vector of zeros for padding.
    if vectors[0].any() or weights[0].any():
        raise unsupported(f'A padding row that is not zero, as in "{name}",')
    if _MEANS[pooling] and not vectors[1:].any(1).all():
        raise unsupported(f'Averaging "{name}", some of whose tags have a vector of zeros,')
    return replace(
        one, width=spec["max_len"], kept=kept(spec["max_len"], truncating), separators=("^", *one.separators),
        mean_vectors=_MEANS[pooling], mean_weights=_MEANS[weight_pooling],
    )  # fmt: skip


def _table(embedding: Any, name: str, spec: dict[str, Any]) -> tuple[Tensor, str]:
    """A feature's rows as its layers give them, pretrained or projected, and the name of its pooling."""
    layer, encoders = embedding.embedding_layer.embedding_layers[name], embedding.embedding_layer.feature_encoders
    device = next(layer.parameters()).device
    encoder = encoders[name] if name in encoders else None  # noqa: SIM401 (A ModuleDict has no get.)
    pooling = type(encoder).__name__ if encoder else "none"
    if pooling not in _MEANS if spec["type"] == "sequence" else encoder and spec["type"] == "numeric":
        raise unsupported(f'The feature_encoder {pooling} of "{name}"')
    if spec["type"] == "numeric":
        return layer(torch.ones(1, 1, device=device)), pooling
    rows = layer(torch.arange(len(getattr(layer, "pretrain_embedding", layer).weight), device=device))
    return encoder(rows) if encoder and spec["type"] == "categorical" else rows, pooling


def _of_processor(processor: Any, what: str, names: Any) -> dict[str, Any]:
    return {
        name: processor.processor_dict[key] for name in names if (key := f"{name}::{what}") in processor.processor_dict
    }


def _read_processor(processor: Any, inputs: list[Input]) -> tuple[list[Input], dict[str, Any], dict[str, Any]]:
    """The inputs with their lists cut and split as the processor does it, their vocabularies, and their fills."""
    columns = {column["name"]: column for column in processor.feature_cols}
    if absent := [one.name for one in inputs if one.name not in processor.feature_map.features]:
        raise InputError(f"The FeatureProcessor is not fitted on {listing(absent)}. Use its load_pickle().")
    tokenizers = _of_processor(processor, "tokenizer", [one.name for one in inputs])
    vocabularies, fills, read = {name: one.vocab for name, one in tokenizers.items()}, {}, []
    for one in inputs:
        column = columns[one.name]
        if column.get("preprocess"):
            raise InputError(
                f'"{one.name}" is made by preprocess={column["preprocess"]}, which cannot be represented here. Apply '
                "processor.preprocess to your tables, and give vocabularies=processor.vocab_file, scalers=processor."
            )
        fill = column.get("fill_na", _FILLS.get(getattr(column["dtype"], "__name__", column["dtype"]), ""))
        if fill != "" and "" in vocabularies.get(one.name, ()):
            raise unsupported(f'Telling empty text from fill_na="{fill}", as in "{one.name}",')
        if one.type == "tags":
            cut = kept(one.width, tokenizers[one.name].padding)
            one = replace(one, kept=cut, separators=(column.get("splitter", "^"),))
            vocabularies[one.name] = vocabularies[one.name] | {fill: 0}
        elif one.type == "category" or fill != "":
            fills[one.name] = fill
        read.append(one)
    return read, vocabularies, fills


def _read_json(path: Path, specs: dict[str, Any]) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
        return {name: dict(found[name]) for name, spec in specs.items() if spec["type"] != "numeric"}
    except OSError as error:
        raise InputError(f'Cannot open "{path}": {error.strerror}.') from error
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f'"{path}" is not the feature_vocab.json of this network.') from error


def _check_unscaled(pickle: Path, names: Any) -> bool:
    """Whether the processor's file shows that no number is scaled. It is searched as bytes, and never loaded."""
    if not pickle.is_file():
        return False
    data = pickle.read_bytes()
    if scaled := [name for name in names if f"{name}::normalizer".encode() in data]:
        raise InputError(
            f"FuxiCTR normalised {listing(scaled)}, and feature_vocab.json does not say how. "
            "Give the FeatureProcessor as vocabularies=, or give scalers=."
        )
    return True
