"""A network of another library, described in terms that all of them share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from deepfm_core.errors import InputError, listing
from deepfm_core.model.network import fold_batch_norm

_ACTIVATIONS = {
    "ReLU": "relu",
    "LeakyReLU": "leaky-relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
}


@dataclass(frozen=True)
class Input:
    """One input of the source. A number has one row, which its value multiplies."""

    name: str
    type: str  # "category", "scaled" or "tags"
    vectors: Tensor | None  # [size, k]; None where only the linear term reads it.
    weights: Tensor | None  # [size]
    pairs: bool = True
    table: str | None = None  # The name of its embedding table, which other inputs may share.
    unseen: int | None = None  # The row for values outside the vocabulary.
    width: int = 1  # The length of a list of tags, which index 0 fills up.
    masked: bool = True  # Index 0 is only that. If not, a length says where the list ends.
    separators: tuple[str, ...] = ("|", "^", ";", ",", " ")  # What may stand between tags, likeliest first.
    kept: int = 0  # These three are as in `Field`.
    mean_vectors: bool = True
    mean_weights: bool = True

    @property
    def size(self) -> int:
        return min(len(table) for table in (self.vectors, self.weights) if table is not None)


@dataclass(frozen=True)
class Source:
    net: Any
    inputs: list[Input]
    bias: float
    layers: list[nn.Module]  # The DNN, from input to output. Empty if there is none.
    deep: list[str]  # The inputs whose vectors, end to end, the DNN reads.
    # Probabilities, from each input's [n, width] numbers or indices; -1 fills up a list.
    run: Callable[[dict[str, Tensor]], Tensor]

    def logits(self, batch: dict[str, Tensor]) -> Tensor:
        """Log-odds as they enter the last sigmoid: a float32 probability has lost those far from zero."""
        device = next(self.net.parameters()).device
        with _Sigmoids() as sigmoids:
            probability = self.run({name: cells.to(device) for name, cells in batch.items()}).flatten()
        logits: Tensor = sigmoids.last.flatten()
        if logits.shape != probability.shape or not torch.allclose(logits.sigmoid(), probability, equal_nan=True):
            raise InputError("The network does not end in a sigmoid. Only models of a yes/no outcome can be imported.")
        return logits.cpu()


class _Sigmoids(TorchFunctionMode):
    """Notes what the last sigmoid was given. Unlike a hook, it leaves the network and other threads alone."""

    last = torch.empty(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.sigmoid, Tensor.sigmoid):
            self.last = args[0]
        return func(*args, **(kwargs or {}))


@contextmanager
def opened(net: Any, expected: str, needs: tuple[str, ...], optional: tuple[str, ...] = ()) -> Iterator[Any]:
    """The user's network in evaluation mode; afterwards each of its layers is in the mode that it had.

    `needs` and `optional` are the attributes that the importer reads.
    """
    if isinstance(net, nn.DataParallel | nn.parallel.DistributedDataParallel):
        net = net.module
    if not isinstance(net, nn.Module):
        raise InputError(f"Expected the live {expected}, not {type(net).__name__}. Build it and load its weights.")
    if absent := [name for name in needs if not hasattr(net, name)]:
        raise InputError(f"Expected a {expected}, but this {type(net).__name__} has no {listing(absent)}.")
    if extra := [name for name, part in net.named_children() if name not in needs + optional and [*part.parameters()]]:
        raise unsupported(f"The network's {listing(extra)}, which a DeepFM does not have,")
    if not all(parameter.isfinite().all() for parameter in net.parameters()):
        raise InputError("Some of the network's weights are NaN or infinite. Import a checkpoint from before that.")
    modes = {module: module.training for module in net.modules()}
    try:
        with torch.no_grad():
            yield net.eval()
    finally:
        for module, training in modes.items():
            module.training = training


def kept(width: int, truncating: str | None) -> int:
    """`Field.kept`, from the word that Keras and FuxiCTR use for the end at which a long list is cut."""
    if truncating not in (None, "pre", "post"):
        raise InputError(f'truncating= is "pre" or "post", not "{truncating}".')
    return 0 if truncating is None else width if truncating == "post" else -width


def unsupported(setting: str) -> InputError:
    return InputError(f"{setting} cannot be represented exactly here. Only a network without it can be imported.")


def fold(modules: list[nn.Module], width: int) -> tuple[list[tuple[Tensor, Tensor]], str]:
    """A DNN as weights and biases with one activation between them. Whatever else is linear is folded in."""

    def fresh(size: int) -> tuple[Tensor, Tensor]:
        return torch.eye(size, dtype=torch.double), torch.zeros(size, dtype=torch.double)

    def plain(tensor: Tensor | None, otherwise: float = 0) -> Tensor:
        return torch.tensor(otherwise) if tensor is None else tensor.to("cpu", torch.double)

    layers, activations = [], set()
    weight, bias = fresh(width)
    for module in modules:
        name = type(module).__name__
        if isinstance(module, nn.Linear):
            if module.in_features != len(bias):
                raise unsupported(f"A DNN layer of {module.in_features} inputs where {len(bias)} are expected")
            weight, bias = plain(module.weight) @ weight, plain(module.weight) @ bias + plain(module.bias)
        elif isinstance(module, nn.BatchNorm1d) and module.track_running_stats:
            statistics = plain(module.running_mean), plain(module.running_var)
            weight, bias = fold_batch_norm(
                weight, bias, *statistics, plain(module.weight, 1), plain(module.bias), module.eps
            )
        elif name not in ("Dropout", "Identity"):
            usual = getattr(module, "negative_slope", 0.01) == 0.01 and getattr(module, "approximate", "none") == "none"
            if not usual or name not in _ACTIVATIONS or type(module) is not getattr(nn, name):
                raise unsupported(f"The DNN's {name}({module.extra_repr()})")
            activations.add(name)
            layers.append((weight, bias))
            weight, bias = fresh(len(bias))
    if len(activations) > 1:
        raise unsupported(f"A DNN that mixes the activations {listing(sorted(activations))}")
    if not layers:
        return [(weight, bias), fresh(len(bias))], "identity"
    return [*layers, (weight, bias)], _ACTIVATIONS[activations.pop()]
