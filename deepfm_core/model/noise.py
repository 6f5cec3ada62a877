"""Dropout and batch norm, drawn from the run's own generator so that nothing else can disturb the seed."""

import numpy as np
import torch
from torch import Tensor, nn

from deepfm_core.model.network import Network, fold_batch_norm
from deepfm_core.settings import Settings


class TrainingNoise(nn.Module):
    def __init__(self, network: Network, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__()
        self.settings, self.rng = settings, rng
        widths = network.architecture.hidden if settings.batch_norm else ()
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self._masks: dict[float, Tensor] = {}

    def fm(self, parts: Tensor) -> Tensor:
        share = self.settings.fm_dropout
        return parts * (self._mask(parts, share) / (1 - share))

    def normalised(self, layer: int, x: Tensor) -> Tensor:
        # One row has no spread to normalise by, and is used as it would be when scored.
        return self.norms[layer].train(len(x) > 1)(x) if self.norms else x

    def kept(self, x: Tensor) -> Tensor | float:
        """1 for the DNN's units that are kept. They are not scaled up: `fold_into` scales the next layer down."""
        return self._mask(x, self.settings.dropout) if self.settings.dropout else 1.0

    def _mask(self, x: Tensor, share: float) -> Tensor:
        # Drawing a mask costs as much as the layer itself, so each is a random stretch of one long mask.
        size = x.numel()
        if len(self._masks.get(share, ())) < size + 2**16:
            keep = self.rng.random(2 * size + 2**16, np.float32) >= share
            self._masks[share] = torch.as_tensor(keep.astype(np.float32), device=x.device)
        start = self.rng.integers(len(self._masks[share]) - size)
        return self._masks[share][start : start + size].view(x.shape)

    def fold_into(self, network: Network) -> None:
        for weight in list(network.layer_weights)[1:]:
            weight.data.mul_(1 - self.settings.dropout)
        for norm, weight, bias in zip(self.norms, network.layer_weights, network.layer_biases, strict=False):
            assert isinstance(norm, nn.BatchNorm1d)
            assert norm.running_mean is not None
            assert norm.running_var is not None
            weight.data, bias.data = fold_batch_norm(
                weight.data, bias.data, norm.running_mean, norm.running_var,
                norm.weight.data, norm.bias.data, norm.eps,
            )  # fmt: skip
