"""A model as an ONNX graph, and the JSON that says how raw values become its inputs."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from deepfm_core.data.fields import DATE_PARTS, FIRST, MISSING, OTHER, Field
from deepfm_core.data.writing import AnyPath, atomic
from deepfm_core.errors import InputError
from deepfm_core.model.model import SCORES, Model
from deepfm_core.model.network import Embedded, Network

VERSION = 1  # Of the JSON.
OPSET = 18
_MOST_BYTES = 2_100_000_000  # Protocol Buffers holds no message of 2 GiB.


def to_onnx(model: Model, path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> list[Path]:
    """Write NAME.onnx and NAME.encoding.json, never over one of `inputs`, and return both paths.

    The graph takes `index` and `value`, both [rows, slots], and gives the six columns of `model.score`.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise InputError("ONNX export needs two more packages. Install them with `pip install onnx onnxscript`.")
    if sum(tensor.nbytes for tensor in model.network.state_dict().values()) > _MOST_BYTES:
        raise InputError("The model passes the 2 GB that an ONNX file holds. Raise min_count, or lower embedding_size.")
    inputs, path = list(inputs), Path(path)
    beside = path.parent / f"{path.stem}.encoding.json"
    with atomic(path, inputs=inputs) as graph_file, atomic(beside, inputs=inputs) as encoding_file:
        graph_file.write(_graph(model.network))
        graph_file.flush()  # A full disk shows now, before either file is replaced.
        encoding_file.write(json.dumps(_encoding(model), ensure_ascii=False, allow_nan=False, indent=1).encode())
    return [path, beside]


class _Served(nn.Module):
    """The network on rows whose slots come in any order and number. An index of -1 is an empty slot."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        fields = network.schema.fields
        self.offsets = torch.as_tensor(network.schema.offsets)
        self.mean_vectors = torch.tensor([field.mean_vectors for field in fields])
        self.mean_weights = torch.tensor([field.mean_weights for field in fields])
        self.has_weight = torch.tensor([float(field.linear) for field in fields])

    def forward(self, index: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        network, rows = self.network, index.clamp(min=0)
        owned = (index[:, None] >= self.offsets[:-1, None]) & (index[:, None] < self.offsets[1:, None])  # [n, m, slots]
        count, share = owned.float().sum(2).clamp(min=1), owned.float() * value[:, None]
        vectors = share @ network.embedding[rows] / torch.where(self.mean_vectors, count, 1)[..., None]
        weights = (share * network.weight[rows][:, None]).sum(2) / torch.where(self.mean_weights, count, 1)
        weights = weights * self.has_weight * (1 if network.field_scale is None else network.field_scale)
        terms = network.terms(Embedded(weights, vectors, (owned.long() * rows[:, None]).amax(2)))
        return terms.logit.sigmoid(), terms.logit, *(term.clone() for term in terms)


def _graph(network: Network) -> bytes:
    import onnxscript

    op: Any = onnxscript.opset18

    def search(keys: Any, wanted: Any, **_: Any) -> Any:
        """ONNX has no searchsorted, which crosses use: this is the binary search written out."""
        last, place = network.architecture.cross_cells - 1, op.Sub(wanted, wanted)
        for bit in reversed(range(last.bit_length() + 1)):
            further = op.Add(place, op.Constant(value_int=1 << bit))
            probe = op.Min(op.Sub(further, op.Constant(value_int=1)), op.Constant(value_int=last))
            place = op.Where(op.Less(op.Gather(keys, probe), wanted), further, place)
        return op.Min(place, op.Constant(value_int=last + 1))

    shape = {0: "rows", 1: "slots"}
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It would list the operators of packages that are not installed.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Served(network).eval(),
                (torch.zeros(3, 5, dtype=torch.long), torch.ones(3, 5)),
                input_names=["index", "value"],
                output_names=list(SCORES),
                dynamic_shapes=(shape, shape),
                opset_version=OPSET,
                custom_translation_table={torch.ops.aten.searchsorted.Tensor: search},
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
        for result in node.outputs:
            if result.name in SCORES and not result.is_graph_output():  # torch calls a layer's result "linear".
                result.name = f"inner_{result.name}"
    return bytes(program.model_proto.SerializeToString())


def _encoding(model: Model) -> dict[str, Any]:
    fields = [
        _describe(field, int(start)) for field, start in zip(model.schema.fields, model.schema.offsets, strict=False)
    ]
    outcome = model.target and f"{model.target.column} {model.target.condition}"
    return {"version": VERSION, "outcome": outcome, "fields": fields}


def _describe(field: Field, start: int) -> dict[str, Any]:
    record: dict[str, Any] = {"name": field.name, "column": field.column, "type": field.type, "part": field.part}
    record |= {"other": start + OTHER, "missing": start + MISSING}
    if field.type in ("category", "tags"):
        record["values"] = {key: index for index, key in enumerate(field.values, start + FIRST)}
        if field.part:  # By number, so that the reader needs no English names.
            numbers = {name: str(i) for i, name in enumerate(DATE_PARTS[field.part], field.part == "month")}
            record["values"] = {numbers[key]: index for key, index in record["values"].items() if key in numbers}
        tags = {"separator": field.separator, "kept": field.kept, "padding": field.padding}
        return record | (tags if field.type == "tags" else {})
    record |= {"first": start + FIRST, "unreadable": start + (MISSING if field.counts[MISSING] else OTHER)}
    if field.type == "number":
        return record | {"edges": field.edges}
    return record | {"shift": field.shift, "scale": field.scale, "bounds": field.bounds or None}
