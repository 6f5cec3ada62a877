"""The moving average of a network's weights in training, which is what gets checked and kept."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from deepfm_core.model.context import Context
from deepfm_core.model.network import Network
from deepfm_core.model.noise import TrainingNoise


class Average:
    def __init__(self, network: Network, aids: Sequence[TrainingNoise | Context]) -> None:
        """`aids` have weights that only training uses, and that fold into the network's."""
        self.state = _state([network, *aids])
        # Fresh memory is slow to fill, so the copies of a large table are made once.
        self.mean, self.best = ([_clone(tensor) for tensor in self.state] for _ in range(2))
        self._network, self._aids = copied(network), copy.deepcopy(aids)

    def blend(self, share: float) -> None:
        torch._foreach_lerp_(self.mean, self.state, share)

    def remember(self) -> None:
        torch._foreach_copy_(self.best, self.mean)

    def go_back(self) -> None:
        """Set both the weights and their average to what was remembered."""
        torch._foreach_copy_(self.state + self.mean, self.best * 2)

    def network(self) -> Network:
        """One that scores with the average weights, until this is called again."""
        torch._foreach_copy_(_state([self._network, *self._aids]), self.mean)
        for aid in self._aids:
            aid.fold_into(self._network)
        return self._network


def copied(network: Network) -> Network:
    given = {id(network.schema): network.schema, id(network.embedding): nn.Parameter(_clone(network.embedding.data))}
    return copy.deepcopy(network, given).requires_grad_(False)


def _state(modules: Iterable[nn.Module]) -> list[Tensor]:
    return [tensor for module in modules for tensor in module.state_dict().values() if tensor.is_floating_point()]


def _clone(tensor: Tensor) -> Tensor:
    """NumPy asks the system for large pages, which are much faster to fill and to read at random."""
    if not tensor.is_cpu:
        return tensor.clone()
    memory = np.empty(tensor.numel() + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4  # A row of 16 numbers then fills one line of the cache, not half of two.
    return torch.from_numpy(memory[start : start + tensor.numel()]).view(tensor.shape).copy_(tensor)
