"""The model file: safetensors, with everything but the tensors as JSON in its metadata.

Released formats must keep opening. To change what is stored, raise VERSION, convert older records in
`from_bytes`, and commit a file of the new version beside the old ones in tests/models.
"""

import dataclasses
import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from deepfm_core.data.fields import Field
from deepfm_core.data.schema import Schema
from deepfm_core.data.split import Split
from deepfm_core.data.target import Target
from deepfm_core.data.writing import atomic
from deepfm_core.errors import InputError
from deepfm_core.model.model import Check, Model, Quality, Training, Words
from deepfm_core.model.network import Architecture, Network
from deepfm_core.settings import Settings

VERSION = 1
KEY = "deepfm"
_MOST_METADATA = 99_000_000  # safetensors reads no header past 100 MB.


def save(model: Model, path: str | os.PathLike[str]) -> None:
    data = to_bytes(model)
    with atomic(path) as file:
        file.write(data)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. Nothing in it is ever run."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f'Cannot open "{path}": {error.strerror}.') from error
    return from_bytes(data, Path(path).name)


def to_bytes(model: Model) -> bytes:
    record = {
        "fields": model.schema.fields,
        "architecture": model.network.architecture,
        "target": model.target,
        "training": model.training,
        "words": model.words,
    }
    text = json.dumps(record, default=_plain, ensure_ascii=False, separators=(",", ":"))
    if len(text.encode()) + text.count('"') > _MOST_METADATA:
        raise InputError("The model's vocabularies pass the file's limit of 99 MB. Raise min_count.")
    tensors = {name: tensor.contiguous() for name, tensor in model.network.state_dict().items()}
    # One entry, since safetensors would write several in an order that varies.
    envelope = f'{{"version":{VERSION},"checksum":"{_checksum(text, tensors)}","model":{text}}}'
    return safetensors.torch.save(tensors, {KEY: envelope})


def from_bytes(data: bytes, name: str) -> Model:
    foreign = InputError(
        f'"{name}" is not a DeepFM Explorer model file. Those come from `deepfm train`, from Download '
        "in the app, or from `model.save`, which also serves models imported from other libraries."
    )
    damaged = InputError(f'"{name}" is cut short or damaged. Copy or download it again.')
    if data[8:9] != b"{" or f'"{KEY}"'.encode() not in data[:40]:
        raise foreign
    try:
        text = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])["__metadata__"][KEY]
        envelope = json.loads(text)
        if envelope["version"] > VERSION:
            raise InputError(
                f'"{name}" has format version {envelope["version"]}, and this release reads up to '
                f"{VERSION}. Upgrade DeepFM Explorer to open it."
            )
        tensors = safetensors.torch.load(data)
        if envelope["checksum"] != _checksum(text.partition('"model":')[2][:-1], tensors):
            raise damaged
        return _build(envelope["model"], tensors)
    except InputError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, RuntimeError, AttributeError) as error:
        raise damaged from error


def _build(record: dict[str, Any], tensors: dict[str, torch.Tensor]) -> Model:
    schema = Schema(tuple(_make(Field, field) for field in record["fields"]))
    architecture = _make(Architecture, record["architecture"])
    # Sizes are checked against the tensors before any memory is set aside on the metadata's word.
    if (
        tensors["embedding"].shape[0] != schema.offsets[-1]
        or sorted((*architecture.hidden, architecture.cross_cells))
        != sorted(
            (
                *(len(tensors[f"layer_biases.{i}"]) for i in range(len(architecture.hidden))),
                len(tensors["cross_keys"]),
            )
        )
        or architecture.embedding_size > tensors["embedding"].shape[1]
    ):
        raise ValueError("sizes disagree")
    network = Network(schema, architecture)
    network.load_state_dict(tensors)
    if training := record["training"]:
        training = _make(
            Training,
            training,
            settings=_make(Settings, training["settings"]),
            split=_make(Split, training["split"]),
            history=tuple(Check(**check) for check in training["history"]),
            validation=Quality(**training["validation"]),
            held_out=training["held_out"] and Quality(**training["held_out"]),
        )
    target = record["target"] and _make(Target, record["target"])
    return Model(network, target, training, Words(**record["words"]))


def _make(cls: Any, record: dict[str, Any], **built: Any) -> Any:
    return cls(**{name: _frozen(value) for name, value in record.items()} | built)


def _frozen(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(_frozen, value)) if value and isinstance(value[0], list) else tuple(value)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.item()  # A NumPy number given as a setting.


def _checksum(text: str, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
